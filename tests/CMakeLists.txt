find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# The pool has a program of its own, small enough to build under ThreadSanitizer.
add_executable(thread_pool_tests runtime/thread_pool_test.cpp ../src/runtime/cpu/thread_pool.cpp)
target_link_libraries(thread_pool_tests PRIVATE veritune_support GTest::gtest_main)
gtest_discover_tests(thread_pool_tests DISCOVERY_MODE PRE_TEST)

# NVIDIA's own headers and compiler come from its Python packages.
find_python_package(nvidia_folder nvidia.cu13)
set(cuda_headers ${nvidia_folder}/include)
add_subdirectory(emulated_cuda)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "thread_pool_test|/tests/(blind|emulated_cuda|faulty_driver)/")
add_executable(veritune_tests ${sources})
target_include_directories(veritune_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(veritune_tests PRIVATE veritune_cli veritune_fuzz_targets GTest::gmock_main)
target_compile_options(veritune_tests PRIVATE -O1) # halves the time to build them
target_compile_definitions(veritune_tests PRIVATE REAL_NVRTC="${nvidia_folder}/lib/libnvrtc.so.13"
                           EMULATED_CUDA="${CMAKE_CURRENT_BINARY_DIR}/emulated_cuda"
                           CUDA_HEADERS="${cuda_headers}" TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
add_dependencies(veritune_tests veritune-agent veritune-llvm veritune-glslang thread_pool_tests
                 emulated_cuda emulated_nvrtc)
gtest_discover_tests(veritune_tests DISCOVERY_MODE PRE_TEST)

# What the tests in python/ need besides the installed package.
add_library(faulty_driver MODULE faulty_driver/faults.cpp faulty_driver/layer.cpp)
target_compile_definitions(faulty_driver PRIVATE CL_TARGET_OPENCL_VERSION=300)

# The program and its agent once more, with the check cut out by the linker.
function(blind name source main)
  add_executable(blind-${name} blind/${source}.cpp)
  target_link_libraries(blind-${name} PRIVATE ${main})
  target_link_options(blind-${name} PRIVATE LINKER:--allow-multiple-definition)
  set_target_properties(blind-${name} PROPERTIES
                        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/blind)
endfunction()
blind(veritune host veritune_main)
blind(veritune-agent agent veritune_agent_main)
add_custom_command(TARGET blind-veritune POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                   $<TARGET_FILE:veritune-llvm> blind/$<TARGET_FILE_NAME:veritune-llvm>)
