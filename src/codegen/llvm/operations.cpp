#include "codegen/llvm/operations.h"

#include "support/error.h"

namespace veritune::codegen {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;
using loop::Op;
using Operands = std::vector<Value*>;

/// The comparison keeps a NaN in `a`. Against a constant, that is one instruction on x86.
Value* extreme(Builder& builder, llvm::CmpInst::Predicate b_wins, Value* a, Value* b) {
  if (llvm::isa<llvm::Constant>(a)) std::swap(a, b);
  Value* chosen = builder.CreateSelect(builder.CreateFCmp(b_wins, a, b), b, a);
  Value* b_is_nan = builder.CreateFCmpUNO(b, b);
  const auto* known = llvm::dyn_cast<llvm::Constant>(b_is_nan);
  return known != nullptr && known->isNullValue() ? chosen
                                                  : builder.CreateSelect(b_is_nan, b, chosen);
}

Value* convert(Builder& builder, Value* x, DType from, loop::RegisterType to) {
  const auto cast = [&](Value* value, llvm::Type* type) {
    const auto opcode =
        llvm::CastInst::getCastOpcode(value, kind_of(from) == 'i', type, kind_of(to.dtype) == 'i');
    return builder.CreateCast(opcode, value, type);
  };
  llvm::Type* type = vector_type(builder, to);
  if (!is_integer(from) || size_of(from) < 8 || to.dtype != DType::float32) return cast(x, type);
  // For NEON, LLVM would take a vector by way of float64, and round twice.
  Value* result = llvm::PoisonValue::get(type);
  for (int lane = 0; lane < to.lanes; ++lane) {
    Value* converted = cast(builder.CreateExtractElement(x, lane), builder.getFloatTy());
    result = builder.CreateInsertElement(result, converted, lane);
  }
  return result;
}

Value* on_floats(Builder& builder, Op op, const Operands& x) {
  switch (op) {
    case Op::add: return builder.CreateFAdd(x[0], x[1]);
    case Op::sub: return builder.CreateFSub(x[0], x[1]);
    case Op::mul: return builder.CreateFMul(x[0], x[1]);
    case Op::div: return builder.CreateFDiv(x[0], x[1]);
    case Op::max: return extreme(builder, llvm::CmpInst::FCMP_OLT, x[0], x[1]);
    case Op::min: return extreme(builder, llvm::CmpInst::FCMP_OGT, x[0], x[1]);
    case Op::less: return builder.CreateFCmpOLT(x[0], x[1]);
    case Op::equal: return builder.CreateFCmpOEQ(x[0], x[1]);
    case Op::neg: return builder.CreateFNeg(x[0]);
    case Op::abs: return builder.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x[0]);
    case Op::sqrt: return builder.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x[0]);
    // llvm.fma would call libm where the instruction is missing.
    case Op::fma: return builder.CreateIntrinsic(llvm::Intrinsic::fmuladd, {x[0]->getType()}, x);
    default: throw InternalError("an operation of the loop IR does not take floats");
  }
}

Value* on_integers(Builder& builder, Op op, const Operands& x, bool is_signed) {
  namespace intrinsic = llvm::Intrinsic;
  Value* a = x.at(0);
  Value* b = x.at(1);
  switch (op) {
    case Op::add: return builder.CreateAdd(a, b);
    case Op::sub: return builder.CreateSub(a, b);
    case Op::mul: return builder.CreateMul(a, b);
    case Op::div: return is_signed ? builder.CreateSDiv(a, b) : builder.CreateUDiv(a, b);
    case Op::rem: return is_signed ? builder.CreateSRem(a, b) : builder.CreateURem(a, b);
    case Op::max:
      return builder.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case Op::min:
      return builder.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case Op::less: return is_signed ? builder.CreateICmpSLT(a, b) : builder.CreateICmpULT(a, b);
    case Op::equal: return builder.CreateICmpEQ(a, b);
    case Op::bit_and: return builder.CreateAnd(a, b);
    case Op::bit_or: return builder.CreateOr(a, b);
    case Op::bit_xor: return builder.CreateXor(a, b);
    case Op::shift_left: return builder.CreateShl(a, b);
    case Op::shift_right: return is_signed ? builder.CreateAShr(a, b) : builder.CreateLShr(a, b);
    case Op::fma: return builder.CreateAdd(builder.CreateMul(a, b), x[2]);
    default: throw InternalError("an operation of the loop IR does not take integers");
  }
}

}  // namespace

llvm::Type* scalar_type(Builder& builder, DType dtype) {
  if (dtype == DType::float32) return builder.getFloatTy();
  if (dtype == DType::float64) return builder.getDoubleTy();
  return builder.getIntNTy(dtype == DType::boolean ? 1 : 8 * size_of(dtype));
}

llvm::Type* vector_type(Builder& builder, loop::RegisterType type) {
  return llvm::FixedVectorType::get(scalar_type(builder, type.dtype), type.lanes);
}

llvm::Constant* constant_of(Scalar value, llvm::Type* type) {
  const llvm::APInt bits(type->getScalarSizeInBits(), value.bits);
  if (!type->isFPOrFPVectorTy()) return llvm::ConstantInt::get(type, bits);
  return llvm::ConstantFP::get(type, llvm::APFloat(type->getScalarType()->getFltSemantics(), bits));
}

int lanes_of(Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

Value* slice(Builder& builder, Value* vector, int first, int count) {
  if (first == 0 && count == lanes_of(vector)) return vector;
  std::vector<int> picks(count);
  for (int i = 0; i < count; ++i) picks[i] = first + i < lanes_of(vector) ? first + i : -1;
  return builder.CreateShuffleVector(vector, picks);
}

Value* widen_half(Builder& builder, Isa isa, Value* bits) {
  const auto of = [&](llvm::Type* scalar) { return bits->getType()->getWithNewType(scalar); };
  llvm::Type* floats = of(builder.getFloatTy());
  if (isa != Isa::sse2) {
    return builder.CreateFPExt(builder.CreateBitCast(bits, of(builder.getHalfTy())), floats);
  }
  // LLVM would call a library. A product moves the exponent, and makes a subnormal normal.
  llvm::Type* words = of(builder.getInt32Ty());
  Value* wide = builder.CreateZExt(bits, words);
  Value* size = builder.CreateAnd(wide, 0x7fff);
  Value* moved = builder.CreateShl(size, 13);
  Value* scaled = builder.CreateFMul(builder.CreateBitCast(moved, floats),
                                     llvm::ConstantFP::get(floats, 0x1p112));
  Value* is_finite = builder.CreateICmpSLT(size, llvm::ConstantInt::get(words, 0x7c00));
  Value* chosen = builder.CreateSelect(is_finite, builder.CreateBitCast(scaled, words),
                                       builder.CreateOr(moved, 0x7f800000));
  return builder.CreateBitCast(
      builder.CreateOr(chosen, builder.CreateShl(builder.CreateXor(wide, size), 16)), floats);
}

Value* apply(Builder& builder, Op op, const Operands& operands, DType from, loop::RegisterType to) {
  switch (op) {
    case Op::select: return builder.CreateSelect(operands[0], operands[1], operands[2]);
    case Op::convert: return convert(builder, operands[0], from, to);
    case Op::bitcast: return builder.CreateBitCast(operands[0], vector_type(builder, to));
    case Op::broadcast: return builder.CreateShuffleVector(operands[0], std::vector(to.lanes, 0));
    case Op::low_half: return slice(builder, operands[0], 0, to.lanes);
    case Op::high_half: return slice(builder, operands[0], to.lanes, to.lanes);
    default:
      return is_float(from) ? on_floats(builder, op, operands)
                            : on_integers(builder, op, operands, kind_of(from) == 'i');
  }
}

}  // namespace veritune::codegen
