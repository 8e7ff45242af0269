#include "codegen/back_end.h"

#include <llvm/CodeGen/MachineModuleInfo.h>
#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/TargetPassConfig.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <mutex>

#include "codegen/llvm/ir.h"
#include "codegen/llvm/link.h"
#include "support/version.h"

namespace veritune::codegen {
namespace {

std::unique_ptr<llvm::TargetMachine> target_machine(const IsaTraits& isa) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(isa.triple, problem);
  if (target == nullptr) throw UnsupportedError("LLVM cannot target {}: {}", isa.name, problem);
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(isa.triple, isa.llvm_cpu, "", llvm::TargetOptions(),
                                  llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::Default));
}

/// Lowering has already tiled, vectorised and unrolled, so only LLVM's back end runs. Even its
/// instruction scheduler is left out: lowering orders a tile's instructions so that they just fit
/// in the registers, and interleaving them makes them spill.
std::string run_back_end(llvm::LLVMTargetMachine& machine, llvm::Module& module,
                         llvm::CodeGenFileType kind) {
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  llvm::legacy::PassManager passes;  // owns what it is given
  llvm::TargetPassConfig* config = machine.createPassConfig(passes);
  auto* machine_code = new llvm::MachineModuleInfoWrapperPass(&machine);
  config->setDisableVerify(true);
  config->disablePass(&llvm::MachineSchedulerID);
  passes.add(config);
  passes.add(machine_code);
  ensure(!config->addISelPasses(), "LLVM can select instructions");
  config->addMachinePasses();
  config->setInitialized();
  ensure(!machine.addAsmPrinter(passes, stream, nullptr, kind, machine_code->getMMI().getContext()),
         "LLVM can emit code");
  passes.run(module);
  return std::string(output);
}

std::string emit(const loop::Function& function, Isa isa, llvm::CodeGenFileType kind) {
  const std::unique_ptr<llvm::TargetMachine> machine = target_machine(traits_of(isa));
  llvm::LLVMContext context;
  llvm::Module module("kernel", context);
  module.setTargetTriple(traits_of(isa).triple);
  module.setDataLayout(machine->createDataLayout());

  llvm::Function* entry = emit_llvm_ir(function, module);
  entry->addFnAttr(llvm::Attribute::NoUnwind);
  entry->addFnAttr("no-builtins");
  // Without this, x86 splits 512-bit vectors in two.
  entry->addFnAttr("prefer-vector-width", std::to_string(32 * traits_of(isa).lanes));
  ensure(!llvm::verifyFunction(*entry, &llvm::errs()), "generated LLVM IR is valid");

  return run_back_end(static_cast<llvm::LLVMTargetMachine&>(*machine), module, kind);
}

std::string library_of(const loop::Function& function, Isa isa) {
  return link_library(emit(function, isa, llvm::CodeGenFileType::ObjectFile));
}

std::string assembly_of(const loop::Function& function, Isa isa) {
  return emit(function, isa, llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace
}  // namespace veritune::codegen

const veritune::codegen::BackEnd veritune_back_end{veritune::version, veritune::codegen::library_of,
                                                   veritune::codegen::assembly_of};
