#include "codegen/llvm_ir.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <algorithm>
#include <map>

namespace veritune::codegen {
namespace {

using llvm::Value;
using loop::Op;

/// Tensors are aligned to their elements only: slices and callers' arrays start anywhere.
const llvm::Align element_alignment(sizeof(float));

class Translator {
 public:
  Translator(const loop::Function& function, llvm::Module& module)
      : function_(function),
        module_(module),
        builder_(module.getContext()),
        variables_(function.variable_count),
        registers_(function.lanes.size()),
        cells_(function.lanes.size()) {}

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

    const std::vector<llvm::AllocaInst*> cells = allocate_accumulators();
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
    write(literal.to, llvm::ConstantFP::get(type_of(literal.to), literal.value));
  }

  void operator()(const loop::Compute& compute) {
    std::vector<Value*> operands;
    operands.reserve(compute.operands.size());
    for (const loop::Register operand : compute.operands) operands.push_back(read(operand));
    write(compute.to, apply(compute.op, operands, function_.lanes[compute.to]));
  }

  void operator()(const loop::Load& load) {
    const loop::Address& from = load.from;
    const int lanes = function_.lanes[load.to];
    Value* fill = llvm::ConstantFP::get(type_of(load.to), load.fill);
    const bool lanes_agree = std::ranges::all_of(
        load.guards, [](const loop::Guard& guard) { return guard.lane_stride == 0; });
    Value* value = fill;
    if (lanes_agree && from.lane_stride == 0) {
      value = first_lanes(
          builder_.CreateVectorSplat(lanes, read_memory(load, 0, builder_.getFloatTy())),
          from.active, fill);
    } else if (lanes_agree && from.lane_stride == 1) {
      value = first_lanes(slice(read_memory(load, 0, vector_type(from.active)), 0, lanes),
                          from.active, fill);
    } else {
      for (int lane = 0; lane < from.active; ++lane) {
        value = builder_.CreateInsertElement(value, read_memory(load, lane, builder_.getFloatTy()),
                                             lane);
      }
    }
    write(load.to, value);
  }

  void operator()(const loop::Store& store) {
    const loop::Address& to = store.to;
    Value* value = read(store.value);
    if (to.lane_stride == 1) {
      builder_.CreateAlignedStore(slice(value, 0, to.active), element(to.buffer, to.index),
                                  element_alignment);
      return;
    }
    for (int lane = 0; lane < to.active; ++lane) {
      builder_.CreateStore(builder_.CreateExtractElement(value, lane),
                           element(to.buffer, to.index + to.lane_stride * lane));
    }
  }

  void operator()(const loop::Prefetch& prefetch) {
    constexpr int for_reading = 0;
    constexpr int into_l2 = 2;
    constexpr int of_data = 1;
    builder_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
        {element(prefetch.buffer, prefetch.index), builder_.getInt32(for_reading),
         builder_.getInt32(into_l2), builder_.getInt32(of_data)});
  }

  void operator()(const loop::Barrier& /*barrier*/) {
    throw InternalError("a work-group was not serialised");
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
    std::vector<bool> assigned(function_.lanes.size());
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
  llvm::Type* vector_type(int lanes) {
    return llvm::FixedVectorType::get(builder_.getFloatTy(), lanes);
  }
  llvm::Type* type_of(loop::Register number) { return vector_type(function_.lanes[number]); }

  Value* read(loop::Register number) {
    if (cells_[number] == nullptr) return registers_[number];
    return builder_.CreateLoad(type_of(number), cells_[number]);
  }

  void write(loop::Register number, Value* value) {
    registers_[number] = value;
    if (cells_[number] != nullptr) builder_.CreateStore(value, cells_[number]);
  }

  Value* index(const Affine& affine) {
    Value* sum = nullptr;
    const auto add = [&](Value* term) {
      sum = sum == nullptr ? term : builder_.CreateNSWAdd(sum, term);
    };
    for (const auto& [variable, coefficient] : affine.terms()) {
      add(coefficient == 1
              ? variables_[variable]
              : builder_.CreateNSWMul(variables_[variable], builder_.getInt64(coefficient)));
    }
    if (affine.constant() != 0 || sum == nullptr) add(builder_.getInt64(affine.constant()));
    return sum;
  }

  /// Addresses that differ by a constant share a base, which then takes one register.
  Value* element(loop::Buffer buffer, const Affine& position) {
    const Affine moving = position - position.constant();
    Value*& base = bases_[{buffer, moving}];
    if (base == nullptr) {
      base = builder_.CreateGEP(builder_.getFloatTy(), buffers_[buffer], index(moving));
    }
    return builder_.CreateConstGEP1_64(builder_.getFloatTy(), base, position.constant());
  }

  Value* all_hold(const std::vector<loop::Guard>& guards, int lane) {
    Value* all = builder_.getTrue();
    for (const loop::Guard& guard : guards) {
      all = builder_.CreateAnd(builder_.CreateICmpULT(index(guard.index + guard.lane_stride * lane),
                                                      builder_.getInt64(guard.extent)),
                               all);
    }
    return all;
  }

  /// A failed guard redirects the load to a constant, which needs no branch.
  Value* read_memory(const loop::Load& load, int lane, llvm::Type* type) {
    Value* source = element(load.from.buffer, load.from.index + load.from.lane_stride * lane);
    if (!load.guards.empty()) {
      llvm::Constant* fill = llvm::ConstantFP::get(type, load.fill);
      llvm::GlobalVariable*& global = fills_[fill];
      if (global == nullptr) {
        global =
            new llvm::GlobalVariable(module_, type, true, llvm::GlobalValue::PrivateLinkage, fill);
      }
      source = builder_.CreateSelect(all_hold(load.guards, lane), source, global);
    }
    // Volatile keeps vector loads in order. LLVM would group neighbours, and run out of registers.
    return builder_.CreateAlignedLoad(type, source, element_alignment, type->isVectorTy());
  }

  static int lanes_of(Value* vector) {
    return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  }

  /// Lanes beyond the end of `vector` are undefined.
  Value* slice(Value* vector, int first, int count) {
    if (first == 0 && count == lanes_of(vector)) return vector;
    std::vector<int> picks(count);
    for (int i = 0; i < count; ++i) picks[i] = first + i < lanes_of(vector) ? first + i : -1;
    return builder_.CreateShuffleVector(vector, picks);
  }

  Value* first_lanes(Value* vector, int count, Value* rest) {
    const int lanes = lanes_of(vector);
    if (count == lanes) return vector;
    std::vector<int> picks(lanes);
    for (int i = 0; i < lanes; ++i) picks[i] = i < count ? i : lanes + i;
    return builder_.CreateShuffleVector(vector, rest, picks);
  }

  /// The comparison keeps a NaN in `a`. Against a constant, that is one instruction on x86.
  Value* extreme(llvm::CmpInst::Predicate b_wins, Value* a, Value* b) {
    if (llvm::isa<llvm::Constant>(a)) std::swap(a, b);
    Value* chosen = builder_.CreateSelect(builder_.CreateFCmp(b_wins, a, b), b, a);
    Value* b_is_nan = builder_.CreateFCmpUNO(b, b);
    const auto* known = llvm::dyn_cast<llvm::Constant>(b_is_nan);
    return known != nullptr && known->isNullValue() ? chosen
                                                    : builder_.CreateSelect(b_is_nan, b, chosen);
  }

  Value* power_of_two(Value* exponent) {
    // The sum's low bits are the biased exponent. Converting instead would make a NaN poison.
    llvm::Type* type = exponent->getType();
    Value* biased = builder_.CreateFAdd(exponent, llvm::ConstantFP::get(type, 0x1p23 + 127));
    Value* bits = builder_.CreateBitCast(biased, type->getWithNewType(builder_.getInt32Ty()));
    return builder_.CreateBitCast(builder_.CreateShl(bits, 23), type);
  }

  Value* apply(Op op, const std::vector<Value*>& x, int lanes) {
    switch (op) {
      case Op::add: return builder_.CreateFAdd(x[0], x[1]);
      case Op::sub: return builder_.CreateFSub(x[0], x[1]);
      case Op::mul: return builder_.CreateFMul(x[0], x[1]);
      case Op::div: return builder_.CreateFDiv(x[0], x[1]);
      case Op::max: return extreme(llvm::CmpInst::FCMP_OLT, x[0], x[1]);
      case Op::min: return extreme(llvm::CmpInst::FCMP_OGT, x[0], x[1]);
      case Op::neg: return builder_.CreateFNeg(x[0]);
      case Op::abs: return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x[0]);
      case Op::sqrt: return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x[0]);
      // llvm.fma would call libm where the instruction is missing.
      case Op::fma: return builder_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {x[0]->getType()}, x);
      case Op::power_of_two: return power_of_two(x[0]);
      case Op::low_half: return slice(x[0], 0, lanes);
      case Op::high_half: return slice(x[0], lanes, lanes);
    }
    throw InternalError("unknown operation in loop IR");
  }

  const loop::Function& function_;
  llvm::Module& module_;
  llvm::IRBuilder<> builder_;
  llvm::Function* entry_ = nullptr;
  std::vector<Value*> buffers_;
  std::vector<Value*> variables_;
  std::vector<Value*> registers_;
  std::vector<llvm::AllocaInst*> cells_;
  std::map<std::pair<loop::Buffer, Affine>, Value*> bases_;
  std::map<llvm::Constant*, llvm::GlobalVariable*> fills_;
};

}  // namespace

llvm::Function* emit_llvm_ir(const loop::Function& function, llvm::Module& module) {
  return Translator(function, module).run();
}

}  // namespace veritune::codegen
