// Non-maximum suppression: the best boxes of each class that do not overlap much.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace veritune::onnx {

struct Suppression {
  bool is_centred;                 ///< a box is its centre and its size, and not two corners
  Value most;                      ///< of the boxes that a class may keep
  Extent room;                     ///< enough for those
  Value overlap;                   ///< the largest intersection over union of two that are kept
  std::optional<Value> threshold;  ///< that a score must pass
};

/// Takes boxes as [batch, box, 4] and scores as [batch, class, box]. Gives int32 [batch, class,
/// room]: the numbers of the chosen boxes in order, and then -1.
Value choose_boxes(Value boxes, Value scores, const Suppression& rule);

}  // namespace veritune::onnx
