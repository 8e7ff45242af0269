// NVIDIA's declarations, so that whichever of them we define is exported under NVIDIA's name.
#pragma once

#define __CUDA_API_PUSH_VISIBILITY_DEFAULT
#include <cuda.h>
