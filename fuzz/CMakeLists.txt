add_library(veritune_fuzz_targets OBJECT mutate_model.cpp targets.cpp)
target_include_directories(veritune_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(veritune_fuzz_targets PUBLIC veritune_import veritune_device CLI11::CLI11
                                                   nlohmann_json::nlohmann_json)
target_compile_options(veritune_fuzz_targets PRIVATE -O1)

if(VERITUNE_FUZZ)
  # Linking these sources' libraries instead would build the whole compiler.
  add_executable(veritune-fuzz ../src/cli/io/arguments.cpp ../src/cli/io/results.cpp ../src/schedule/schedule.cpp)
  target_link_libraries(veritune-fuzz PRIVATE veritune_fuzz_targets)
  target_link_options(veritune-fuzz PRIVATE -fsanitize=fuzzer)
endif()
