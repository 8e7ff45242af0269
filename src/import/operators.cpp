#include "import/operators.h"

namespace veritune::onnx {

const OperatorTable& operators() {
  static const OperatorTable all = [] {
    OperatorTable table;
    for (const auto family :
         {constant_operators, elementwise_operators, linear_operators, movement_operators,
          pooling_operators, reduction_operators, shape_operators}) {
      table.merge(family());
    }
    return table;
  }();
  return all;
}

}  // namespace veritune::onnx
