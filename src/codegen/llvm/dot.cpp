#include "codegen/llvm/dot.h"

#include <fmt/format.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include "codegen/llvm/operations.h"

namespace veritune::codegen {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;

Value* call(Builder& builder, const std::string& intrinsic, llvm::Type* result,
            const std::vector<Value*>& operands) {
  std::vector<llvm::Type*> types;
  types.reserve(operands.size());
  for (Value* operand : operands) types.push_back(operand->getType());
  llvm::Module* module = builder.GetInsertBlock()->getModule();
  return builder.CreateCall(
      module->getOrInsertFunction(intrinsic, llvm::FunctionType::get(result, types, false)),
      operands);
}

/// The same bits, as integers of that width.
Value* as_lanes_of(Builder& builder, int bits, Value* words) {
  return builder.CreateBitCast(
      words, llvm::FixedVectorType::get(builder.getIntNTy(bits), lanes_of(words) * 32 / bits));
}

/// For each word, the sum of the products of its two halves, which hold widened bytes.
Value* pair_sums(Builder& builder, Isa isa, Value* left, Value* right, llvm::Type* words) {
  if (isa == Isa::neon) {
    return call(builder, "llvm.aarch64.neon.saddlp.v4i32.v8i16", words,
                {builder.CreateMul(left, right)});
  }
  const char* intrinsic = lanes_of(left) == 8    ? "llvm.x86.sse2.pmadd.wd"
                          : lanes_of(left) == 16 ? "llvm.x86.avx2.pmadd.wd"
                                                 : "llvm.x86.avx512.pmaddw.d.512";
  return call(builder, intrinsic, words, {left, right});
}

/// All three are one register of words. `left` has the unsigned bytes, which may be `small` enough
/// to pass for signed ones.
Value* dot_in_register(Builder& builder, const Platform& platform, Value* left, Value* right,
                       Value* sums, bool small = false) {
  if (const DotInstruction* instruction = dot_of(platform)) {
    const int bits = platform.isa == Isa::neon ? 8 : 32;
    const auto add_dot = [&](Value* to, Value* bytes) {
      return call(builder, fmt::format(fmt::runtime(instruction->intrinsic), 32 * lanes_of(sums)),
                  sums->getType(),
                  {to, as_lanes_of(builder, bits, bytes), as_lanes_of(builder, bits, right)});
    };
    if (!instruction->is_signed || small) return add_dot(sums, left);
    // a b = (a - 128) b - (-128) b, and all rows of a tile share the second product.
    Value* lowest = llvm::ConstantInt::get(sums->getType(), 0x80808080);
    Value* correction = add_dot(llvm::Constant::getNullValue(sums->getType()), lowest);
    return builder.CreateSub(add_dot(sums, builder.CreateXor(left, lowest)), correction);
  }
  // pmaddubsw would be twice as fast, but saturates. So the even bytes go first, and then the odd.
  Value* a = as_lanes_of(builder, 16, left);
  Value* b = as_lanes_of(builder, 16, right);
  const auto add = [&](Value* first, Value* second) {
    sums =
        builder.CreateAdd(sums, pair_sums(builder, platform.isa, first, second, sums->getType()));
  };
  add(builder.CreateAnd(a, 0xff), builder.CreateAShr(builder.CreateShl(b, 8), 8));
  add(builder.CreateLShr(a, 8), builder.CreateAShr(b, 8));
  return sums;
}

/// Of a register of words each.
struct Factors {
  Value* left;  ///< the same four bytes in every word
  Value* right;
};

/// With nibbles, pmaddubsw cannot saturate, and eight of its results add up within 16 bits.
Value* nibbles_in_register(Builder& builder, const Platform& platform,
                           const std::vector<Factors>& pairs, Value* sums) {
  if (dot_of(platform) != nullptr || platform.isa == Isa::sse2 || platform.isa == Isa::neon) {
    for (const auto& [left, right] : pairs) {
      sums = dot_in_register(builder, platform, right, left, sums, true);
    }
    return sums;
  }
  const char* intrinsic = lanes_of(sums) == 4   ? "llvm.x86.ssse3.pmadd.ub.sw.128"
                          : lanes_of(sums) == 8 ? "llvm.x86.avx2.pmadd.ub.sw"
                                                : "llvm.x86.avx512.pmaddubs.w.512";
  llvm::Type* shorts = llvm::FixedVectorType::get(builder.getInt16Ty(), 2 * lanes_of(sums));
  Value* halves = nullptr;
  for (const auto& [left, right] : pairs) {
    Value* own = call(builder, intrinsic, shorts,
                      {as_lanes_of(builder, 8, right), as_lanes_of(builder, 8, left)});
    halves = halves == nullptr ? own : builder.CreateAdd(halves, own);
  }
  return builder.CreateAdd(sums, pair_sums(builder, platform.isa, halves,
                                           llvm::ConstantInt::get(shorts, 1), sums->getType()));
}

/// Calls `add(pairs, sums)` for each register's worth of the operands: pairs of factors, then sums.
template <class Add>
Value* by_registers(Builder& builder, Isa isa, const std::vector<Value*>& operands, Add add) {
  Value* sums = operands.back();
  const int lanes = std::min(lanes_of(sums), traits_of(isa).lanes);
  std::vector<Value*> parts;
  for (int first = 0; first < lanes_of(sums); first += lanes) {
    std::vector<Factors> pairs;
    for (size_t i = 0; i + 1 < operands.size(); i += 2) {
      Value* word = builder.CreateBitCast(operands[i], builder.getInt32Ty());
      Value* words = builder.CreateBitCast(operands[i + 1], sums->getType());
      pairs.push_back(
          {builder.CreateVectorSplat(lanes, word), slice(builder, words, first, lanes)});
    }
    parts.push_back(add(pairs, slice(builder, sums, first, lanes)));
  }
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder, parts);
}

}  // namespace

Value* dot(Builder& builder, const Platform& platform, Value* left, Value* right, Value* sums) {
  return by_registers(builder, platform.isa, {left, right, sums},
                      [&](const std::vector<Factors>& pairs, Value* own) {
                        return dot_in_register(builder, platform, pairs[0].left, pairs[0].right,
                                               own);
                      });
}

Value* nibble_dot(Builder& builder, const Platform& platform, const std::vector<Value*>& operands) {
  return by_registers(builder, platform.isa, operands,
                      [&](const std::vector<Factors>& pairs, Value* own) {
                        return nibbles_in_register(builder, platform, pairs, own);
                      });
}

}  // namespace veritune::codegen
