#pragma once

#include <llvm/IR/IRBuilder.h>

#include "target/platform.h"

namespace veritune::codegen {

/// loop::Op::dot, by the platform's instruction if it has one. No partial sum ever saturates.
llvm::Value* dot(llvm::IRBuilder<>& builder, const Platform& platform, llvm::Value* left,
                 llvm::Value* right, llvm::Value* sums);

/// The same for loop::Op::nibble_dot.
llvm::Value* nibble_dot(llvm::IRBuilder<>& builder, const Platform& platform,
                        const std::vector<llvm::Value*>& operands);

}  // namespace veritune::codegen
