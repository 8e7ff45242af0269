#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include "codegen/back_end.h"
#include "support/version.h"

namespace veritune::codegen {
namespace {

std::vector<uint32_t> translate(const std::string& glsl, std::string& log) {
  static const bool is_ready = glslang::InitializeProcess();
  constexpr auto rules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  // The device's own limit is kept by the schedule.
  TBuiltInResource limits = *GetDefaultResources();
  limits.maxComputeWorkGroupSizeX = 1 << 16;

  const char* text = glsl.c_str();
  glslang::TShader shader(EShLangCompute);
  shader.setStrings(&text, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_1);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_3);
  glslang::TProgram program;
  program.addShader(&shader);
  if (!is_ready || !shader.parse(&limits, 450, false, rules) || !program.link(rules)) {
    log = std::string(shader.getInfoLog()) + program.getInfoLog();
    return {};
  }
  std::vector<uint32_t> words;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words);
  return words;
}

}  // namespace
}  // namespace veritune::codegen

const veritune::codegen::ShaderCompiler veritune_shader_compiler{veritune::version,
                                                                 veritune::codegen::translate};
