#pragma once

#include "helpers/models.h"
#include "schedule/schedule.h"

namespace veritune::testing {

/// A convolution, pool, product, Softmax or index map, with random shapes, strides and padding.
Graph random_model(uint64_t seed);

/// Every kernel of every alternative.
std::vector<Kernel> kernels_in(const Graph& model);

/// Far outside what the search would try, and with every vector width that any target has.
Schedule random_schedule(Random& random, const Kernel& kernel);
/// The same with a work-group, and often with local memory.
Schedule random_group_schedule(Random& random, const Kernel& kernel, int most_items = 256);

}  // namespace veritune::testing
