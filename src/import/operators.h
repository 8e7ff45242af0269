// An ONNX operator is a function from its node to a composition of primitives. To add one, write
// that function in the file of its family and list it in the table at the end of that file.
#pragma once

#include <map>
#include <string>

#include "import/onnx_node.h"

namespace veritune::onnx {

using OperatorTable = std::map<std::string, Value (*)(OnnxNode&)>;

const OperatorTable& operators();

OperatorTable constant_operators();
OperatorTable elementwise_operators();
OperatorTable linear_operators();
OperatorTable movement_operators();
OperatorTable pooling_operators();
OperatorTable reduction_operators();
OperatorTable shape_operators();

}  // namespace veritune::onnx
