#include "codegen/llvm/ir.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <algorithm>
#include <map>

#include "codegen/llvm/dot.h"
#include "codegen/llvm/operations.h"
#include "tensor/polynomial.h"

namespace veritune::codegen {
namespace {

using llvm::Value;

/// Tensors are aligned to their elements only: slices and callers' arrays start anywhere.
llvm::Align alignment_of(DType dtype) {
  return llvm::Align(size_of(dtype));
}

/// The algebra for `fold` that computes an extent from the launch's lengths.
class ExtentCode {
 public:
  ExtentCode(llvm::Instruction* before, Value* lengths) : builder_(before), lengths_(lengths) {}

  Value* constant(int64_t number) { return builder_.getInt64(number); }
  Value* symbol(const Symbol& symbol) {
    llvm::Type* type = builder_.getInt64Ty();
    return builder_.CreateLoad(type, builder_.CreateConstGEP1_64(type, lengths_, symbol.number));
  }
  Value* add(Value* a, Value* b) { return builder_.CreateAdd(a, b); }
  Value* multiply(Value* a, Value* b) { return builder_.CreateMul(a, b); }
  Value* divide(Value* a, int64_t divisor) {
    Value* is_negative = builder_.CreateICmpSLT(a, constant(0));
    Value* lowered = builder_.CreateSelect(is_negative, add(a, constant(1 - divisor)), a);
    return builder_.CreateSDiv(lowered, constant(divisor));
  }

 private:
  llvm::IRBuilder<> builder_;
  Value* lengths_;
};

class Translator {
 public:
  Translator(const loop::Function& function, const Platform& platform, llvm::Module& module)
      : function_(function),
        platform_(platform),
        module_(module),
        builder_(module.getContext()),
        variables_(function.variable_count),
        registers_(function.registers.size()),
        cells_(function.registers.size()) {}

  llvm::Function* run() {
    llvm::Type* pointer = builder_.getPtrTy();
    auto* type = llvm::FunctionType::get(builder_.getVoidTy(),
                                         {pointer, pointer, builder_.getInt64Ty(), pointer}, false);
    entry_ =
        llvm::Function::Create(type, llvm::Function::ExternalLinkage, "veritune_kernel", module_);
    builder_.SetInsertPoint(new_block());
    for (loop::Buffer buffer = 0; buffer <= function_.result(); ++buffer) {
      buffers_.push_back(builder_.CreateLoad(
          pointer, builder_.CreateConstGEP1_64(pointer, entry_->getArg(0), buffer)));
    }
    buffers_.push_back(entry_->getArg(1));
    variables_[loop::task_variable] = entry_->getArg(2);
    if (!function_.symbols.empty()) {
      lengths_ = builder_.CreateLoad(
          pointer, builder_.CreateConstGEP1_64(pointer, entry_->getArg(0), function_.scratch()));
    }

    const std::vector<llvm::AllocaInst*> cells = allocate_accumulators();
    llvm::BasicBlock* body = new_block();
    prologue_end_ = builder_.CreateBr(body);
    builder_.SetInsertPoint(body);
    translate(function_.body);
    builder_.CreateRetVoid();
    llvm::DominatorTree dominators(*entry_);
    llvm::PromoteMemToReg(cells, dominators);
    return entry_;
  }

  void operator()(const loop::Let& let) {
    Value* left = index(let.left);
    Value* right = index(let.right);
    const auto pick = let.op == loop::IndexOp::min ? llvm::Intrinsic::smin : llvm::Intrinsic::smax;
    variables_[let.variable] = let.op == loop::IndexOp::div
                                   ? builder_.CreateUDiv(left, right)
                                   : builder_.CreateBinaryIntrinsic(pick, left, right);
  }

  void operator()(const loop::Literal& literal) {
    write(literal.to, constant_of(literal.value, type_of(literal.to)));
  }

  void operator()(const loop::Compute& compute) {
    std::vector<Value*> operands;
    operands.reserve(compute.operands.size());
    for (const loop::Register operand : compute.operands) operands.push_back(read(operand));
    if (compute.op == loop::Op::nibble_dot) {
      return write(compute.to, nibble_dot(builder_, platform_, operands));
    }
    if (compute.op == loop::Op::dot) {
      return write(compute.to, dot(builder_, platform_, operands[0], operands[1], operands[2]));
    }
    const DType from = function_.registers[compute.operands.back()].dtype;
    if (compute.op == loop::Op::convert && from == DType::float16) {
      return write(compute.to, widen_half(builder_, platform_.isa, operands[0]));
    }
    write(compute.to, apply(builder_, compute.op, operands, from, function_.registers[compute.to]));
  }

  void operator()(const loop::Load& load) {
    const loop::Address& from = load.from;
    const auto [dtype, lanes] = function_.registers[load.to];
    llvm::Type* scalar = stored_type(dtype);
    Value* fill = constant_of(load.fill, llvm::FixedVectorType::get(scalar, lanes));
    const bool lanes_agree = moves_as_one(function_, from) &&
                             std::ranges::all_of(load.guards, [](const loop::Guard& guard) {
                               return guard.lane_stride.is(0);
                             });
    Value* value = fill;
    if (lanes_agree && from.lane_stride.is(0)) {
      value = first_lanes(builder_.CreateVectorSplat(lanes, read_memory(load, 0, scalar)),
                          from.active, fill);
      if (from.mask) value = builder_.CreateSelect(lanes_below(*from.mask, lanes), value, fill);
    } else if (from.mask && from.lane_stride.is(1) && !from.indirection) {
      value = builder_.CreateMaskedLoad(fill->getType(), element(from.buffer, dtype, from.index),
                                        alignment_of(dtype), mask_of(load, lanes), fill);
    } else if (lanes_agree && from.lane_stride.is(1) && !from.mask) {
      Value* active = read_memory(load, 0, llvm::FixedVectorType::get(scalar, from.active));
      value = first_lanes(slice(builder_, active, 0, lanes), from.active, fill);
    } else {
      for (int lane = 0; lane < from.active; ++lane) {
        value = builder_.CreateInsertElement(value, read_memory(load, lane, scalar), lane);
      }
    }
    write(load.to, dtype == DType::boolean ? builder_.CreateIsNotNull(value) : value);
  }

  void operator()(const loop::Store& store) {
    const loop::Address& to = store.to;
    Value* value = read(store.value);
    if (function_.registers[store.value].dtype == DType::boolean) {
      value = builder_.CreateZExt(value, value->getType()->getWithNewBitWidth(8));
    }
    if (to.mask && to.lane_stride.is(1) && !to.indirection) {
      const DType dtype = function_.registers[store.value].dtype;
      builder_.CreateMaskedStore(value, element(to.buffer, dtype, to.index), alignment_of(dtype),
                                 lanes_below(*to.mask, lanes_of(value)));
      return;
    }
    if (to.lane_stride.is(1) && moves_as_one(function_, to) && !to.mask) {
      return write_memory(store, 0, slice(builder_, value, 0, to.active));
    }
    for (int lane = 0; lane < to.active; ++lane) {
      write_memory(store, lane, builder_.CreateExtractElement(value, lane));
    }
  }

  void operator()(const loop::Prefetch& prefetch) {
    constexpr int for_reading = 0;
    constexpr int into_l2 = 2;
    constexpr int of_data = 1;
    builder_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
        {element(prefetch.buffer, function_.dtypes[prefetch.buffer], prefetch.index),
         builder_.getInt32(for_reading), builder_.getInt32(into_l2), builder_.getInt32(of_data)});
  }

  void operator()(const loop::MatrixProduct& /*product*/) { (*this)(loop::Barrier{}); }
  void operator()(const loop::Shuffle& /*shuffle*/) { (*this)(loop::Barrier{}); }

  void operator()(const loop::Barrier& /*barrier*/) {
    throw InternalError("a work-group was not serialised");
  }

  void operator()(const loop::Trap& /*trap*/) {
    builder_.CreateStore(builder_.getInt32(1), entry_->getArg(3));
    builder_.CreateRetVoid();
    builder_.SetInsertPoint(new_block());
  }

  void operator()(const loop::For& repeated) {
    Value* begin = index(repeated.begin);
    Value* end = index(repeated.end);
    llvm::BasicBlock* before = new_block();
    llvm::BasicBlock* body = new_block();
    llvm::BasicBlock* after = new_block();
    builder_.CreateCondBr(builder_.CreateICmpSLT(begin, end), before, after);
    builder_.SetInsertPoint(before);
    builder_.CreateBr(body);

    builder_.SetInsertPoint(body);
    llvm::PHINode* counter = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    counter->addIncoming(begin, before);
    variables_[repeated.variable] = counter;
    translate(repeated.body);
    Value* next = builder_.CreateNSWAdd(counter, builder_.getInt64(repeated.step));
    counter->addIncoming(next, builder_.GetInsertBlock());
    builder_.CreateCondBr(builder_.CreateICmpSLT(next, end), body, after);
    after->moveAfter(builder_.GetInsertBlock());
    builder_.SetInsertPoint(after);
  }

  void operator()(const loop::If& branch) {
    llvm::BasicBlock* then = new_block();
    llvm::BasicBlock* otherwise = new_block();
    llvm::BasicBlock* after = new_block();
    builder_.CreateCondBr(all_hold(branch.guards, 0), then, otherwise);
    for (const auto& [start, block] :
         {std::pair(then, &branch.then), std::pair(otherwise, &branch.otherwise)}) {
      builder_.SetInsertPoint(start);
      translate(*block);
      builder_.CreateBr(after);
    }
    builder_.SetInsertPoint(after);
  }

 private:
  /// Registers that are assigned again go through memory, which `run` then promotes.
  std::vector<llvm::AllocaInst*> allocate_accumulators() {
    std::vector<llvm::AllocaInst*> cells;
    std::vector<bool> assigned(function_.registers.size());
    loop::for_each_statement(function_.body, [&](const loop::Statement& statement) {
      std::visit(
          [&](const auto& kind) {
            if constexpr (requires { assigned[kind.to]; }) {
              if (assigned[kind.to] && cells_[kind.to] == nullptr) {
                cells_[kind.to] = cells.emplace_back(builder_.CreateAlloca(type_of(kind.to)));
              }
              assigned[kind.to] = true;
            }
          },
          statement.kind);
    });
    return cells;
  }

  void translate(const loop::Block& block) {
    const auto outer_bases = bases_;
    for (const loop::Statement& statement : block) std::visit(*this, statement.kind);
    bases_ = outer_bases;
  }

  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(module_.getContext(), "", entry_);
  }
  llvm::Type* type_of(loop::Register number) {
    return vector_type(builder_, function_.registers[number]);
  }
  llvm::Type* stored_type(DType dtype) {
    return scalar_type(builder_, dtype == DType::boolean ? DType::uint8 : dtype);
  }

  Value* read(loop::Register number) {
    if (cells_[number] == nullptr) return registers_[number];
    return builder_.CreateLoad(type_of(number), cells_[number]);
  }

  void write(loop::Register number, Value* value) {
    registers_[number] = value;
    if (cells_[number] != nullptr) builder_.CreateStore(value, cells_[number]);
  }

  /// Open extents are worked out once for each task.
  Value* number(const Extent& extent) {
    if (!extent.is_open()) return builder_.getInt64(int64_t{extent});
    Value*& known = extents_[extent.form()];
    if (known == nullptr) known = fold(extent, ExtentCode(prologue_end_, lengths_));
    return known;
  }

  Value* index(const Affine& affine) {
    Value* sum = nullptr;
    const auto add = [&](Value* term) {
      sum = sum == nullptr ? term : builder_.CreateNSWAdd(sum, term);
    };
    for (const auto& [variable, coefficient] : affine.terms()) {
      add(coefficient.is(1) ? variables_[variable]
                            : builder_.CreateNSWMul(variables_[variable], number(coefficient)));
    }
    if (!affine.constant().is(0) || sum == nullptr) add(number(affine.constant()));
    return sum;
  }

  /// For each lane, `first` plus the lane's number times `stride`.
  Value* ramp(Value* first, Value* stride, int lanes) {
    Value* numbers = builder_.CreateStepVector(llvm::FixedVectorType::get(first->getType(), lanes));
    return builder_.CreateAdd(
        builder_.CreateVectorSplat(lanes, first),
        builder_.CreateMul(numbers, builder_.CreateVectorSplat(lanes, stride)));
  }

  Value* lanes_below(const Affine& count, int lanes) {
    Value* narrow = builder_.CreateTrunc(index(count), builder_.getInt32Ty());
    return builder_.CreateICmpSLT(ramp(builder_.getInt32(0), builder_.getInt32(1), lanes),
                                  builder_.CreateVectorSplat(lanes, narrow));
  }

  Value* mask_of(const loop::Load& load, int lanes) {
    Value* mask = lanes_below(load.from.mask.value_or(lanes), lanes);
    for (const auto& [first, extent, stride] : load.guards) {
      mask = builder_.CreateAnd(
          mask, builder_.CreateICmpULT(ramp(index(first), number(stride), lanes),
                                       builder_.CreateVectorSplat(lanes, number(extent))));
    }
    return mask;
  }

  /// Addresses that differ by a constant share a base, which then takes one register.
  Value* element(loop::Buffer buffer, DType dtype, const Affine& position) {
    const int64_t offset = position.constant().form().constant;
    const Affine moving = position - offset;
    Value*& base = bases_[{buffer, dtype, moving}];
    if (base == nullptr) {
      base = builder_.CreateGEP(stored_type(dtype), buffers_[buffer], index(moving));
    }
    return builder_.CreateConstGEP1_64(stored_type(dtype), base, offset);
  }

  /// A lane's pointer, and if it has a mask or an indirection, whether it may be used.
  std::pair<Value*, Value*> locate(const loop::Address& at, DType dtype, int lane) {
    Value* pointer = element(at.buffer, dtype, at.index + at.lane_stride * lane);
    Value* is_live =
        at.mask && lane > 0 ? builder_.CreateICmpSLT(number(lane), index(*at.mask)) : nullptr;
    if (!at.indirection) return {pointer, is_live};
    const auto [positions, stride, extent] = *at.indirection;
    Value* position =
        builder_.CreateExtractElement(read(positions), moves_as_one(function_, at) ? 0 : lane);
    Value* offset = builder_.CreateMul(position, number(stride));
    pointer = builder_.CreateGEP(stored_type(dtype), pointer, offset);
    const llvm::KnownBits known = llvm::computeKnownBits(read(positions), module_.getDataLayout());
    if (!extent.is_open() && known.getMaxValue().ult(int64_t{extent})) return {pointer, is_live};
    Value* is_inside = builder_.CreateICmpULT(position, number(extent));
    return {pointer, is_live != nullptr ? builder_.CreateAnd(is_live, is_inside) : is_inside};
  }

  Value* all_hold(const std::vector<loop::Guard>& guards, int lane) {
    Value* all = builder_.getTrue();
    for (const loop::Guard& guard : guards) {
      all = builder_.CreateAnd(builder_.CreateICmpULT(index(guard.index + guard.lane_stride * lane),
                                                      number(guard.extent)),
                               all);
    }
    return all;
  }

  /// A failed guard redirects the load to a constant, which needs no branch.
  Value* read_memory(const loop::Load& load, int lane, llvm::Type* type) {
    auto [source, holds] = locate(load.from, load.fill.dtype, lane);
    if (!load.guards.empty()) {
      Value* guarded = all_hold(load.guards, lane);
      holds = holds == nullptr ? guarded : builder_.CreateAnd(holds, guarded);
    }
    if (holds != nullptr) {
      llvm::Constant* fill = constant_of(load.fill, type);
      llvm::GlobalVariable*& global = fills_[fill];
      if (global == nullptr) {
        global =
            new llvm::GlobalVariable(module_, type, true, llvm::GlobalValue::PrivateLinkage, fill);
      }
      source = builder_.CreateSelect(holds, source, global);
    }
    if (type->isVectorTy() && type->getPrimitiveSizeInBits() == 32) {
      // As one word, it can be broadcast straight from memory.
      return builder_.CreateBitCast(
          builder_.CreateAlignedLoad(builder_.getInt32Ty(), source, alignment_of(load.fill.dtype)),
          type);
    }
    // Volatile keeps vector loads in order. LLVM would group neighbours, and run out of registers.
    return builder_.CreateAlignedLoad(type, source, alignment_of(load.fill.dtype),
                                      type->isVectorTy());
  }

  void write_memory(const loop::Store& store, int lane, Value* value) {
    const DType dtype = function_.registers[store.value].dtype;
    const auto [target, holds] = locate(store.to, dtype, lane);
    if (holds == nullptr) {
      builder_.CreateAlignedStore(value, target, alignment_of(dtype));
      return;
    }
    llvm::BasicBlock* then = new_block();
    llvm::BasicBlock* after = new_block();
    builder_.CreateCondBr(holds, then, after);
    builder_.SetInsertPoint(then);
    builder_.CreateAlignedStore(value, target, alignment_of(dtype));
    builder_.CreateBr(after);
    builder_.SetInsertPoint(after);
  }

  Value* first_lanes(Value* vector, int count, Value* rest) {
    const int lanes = lanes_of(vector);
    if (count == lanes) return vector;
    std::vector<int> picks(lanes);
    for (int i = 0; i < lanes; ++i) picks[i] = i < count ? i : lanes + i;
    return builder_.CreateShuffleVector(vector, rest, picks);
  }

  const loop::Function& function_;
  Platform platform_;
  llvm::Module& module_;
  llvm::IRBuilder<> builder_;
  llvm::Function* entry_ = nullptr;
  llvm::Instruction* prologue_end_ = nullptr;
  Value* lengths_ = nullptr;
  std::map<Extent::Form, Value*> extents_;
  std::vector<Value*> buffers_;
  std::vector<Value*> variables_;
  std::vector<Value*> registers_;
  std::vector<llvm::AllocaInst*> cells_;
  std::map<std::tuple<loop::Buffer, DType, Affine>, Value*> bases_;
  std::map<llvm::Constant*, llvm::GlobalVariable*> fills_;
};

}  // namespace

llvm::Function* emit_llvm_ir(const loop::Function& function, const Platform& platform,
                             llvm::Module& module) {
  return Translator(function, platform, module).run();
}

}  // namespace veritune::codegen
