# One library for each folder. A folder includes only what it links, which tests/python/
# test_architecture.py reads from this file and enforces.
function(folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp ${name}/operators/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM arg_USES PREPEND veritune_)
  add_library(veritune_${name} STATIC ${sources})
  target_include_directories(veritune_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(veritune_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
endfunction()

folder(support LIBRARIES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
folder(tensor USES support LIBRARIES PkgConfig::libzip)
folder(graph USES tensor)
folder(reference USES graph LIBRARIES Eigen3::Eigen)
folder(import USES reference LIBRARIES veritune_onnx_schema)
folder(optimize USES reference)
folder(loop USES tensor)
folder(schedule USES graph loop)
folder(codegen USES loop LIBRARIES lldELF lldCommon LLVM)
folder(probe)
folder(runtime USES probe tensor LIBRARIES veritune_flatbuffers)
folder(device USES runtime)
folder(check USES reference device)
folder(records USES support LIBRARIES SQLite::SQLite3)
folder(compile USES import optimize schedule codegen check records)
folder(tune USES compile)
folder(cli USES tune LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json)

target_include_directories(veritune_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_include_directories(veritune_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

add_executable(veritune cli/main.cpp)
target_link_libraries(veritune PRIVATE veritune_cli)

file(GLOB agent_sources CONFIGURE_DEPENDS device/agent/*.cpp)
add_executable(veritune-agent ${agent_sources})
target_link_libraries(veritune-agent PRIVATE veritune_device)
target_link_options(veritune-agent PRIVATE LINKER:--as-needed)
add_dependencies(veritune veritune-agent)

# In a wheel the programs lie inside the package, where the extension finds its agent.
install(TARGETS veritune veritune-agent RUNTIME DESTINATION $<IF:$<BOOL:${VERITUNE_PYTHON}>,veritune,bin>)
