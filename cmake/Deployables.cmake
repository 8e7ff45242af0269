# What goes onto a device: the agent, and the runtime as a C library with its CMake package.

# Alone, these stay out of both, and so do the libraries that they need.
set_source_files_properties(tensor/io/image.cpp tensor/io/npz.cpp device/pool.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foreach(name support target tensor probe runtime device)
  target_compile_options(veritune_${name} PRIVATE -ffunction-sections -fdata-sections)
endforeach()
if(APPLE)
  set(only_what_is_used LINKER:-dead_strip)
else()
  set(only_what_is_used LINKER:--as-needed,--gc-sections,--exclude-libs,ALL)
  # Android may have pages of 16 KB, for which the NDK links by itself only from release 28 on.
  # Linux on AArch64 may have pages of 64 KB.
  include(CheckCXXSymbolExists)
  check_cxx_symbol_exists(__aarch64__ "" VERITUNE_IS_AARCH64)
  set(largest_page $<IF:$<BOOL:${VERITUNE_IS_AARCH64}>,65536,16384>)
  set(for_large_pages -Wl,-z,max-page-size=${largest_page} -Wl,-z,common-page-size=16384)
endif()

file(GLOB agent_sources CONFIGURE_DEPENDS device/agent/*.cpp)
add_library(veritune_agent_main OBJECT ${agent_sources})
target_link_libraries(veritune_agent_main PUBLIC veritune_device)
add_executable(veritune-agent)
target_link_libraries(veritune-agent PRIVATE veritune_agent_main)
target_link_options(veritune-agent PRIVATE ${only_what_is_used} ${for_large_pages})
if(VERITUNE_DEVICE_ONLY AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  # The device may have an older C++ library, or none. The NDK does this by itself.
  target_link_options(veritune-agent PRIVATE -static-libstdc++ -static-libgcc)
endif()
install(TARGETS veritune-agent RUNTIME DESTINATION bin COMPONENT programs)

add_library(veritune-runtime SHARED runtime/c/handles.cpp runtime/c/state.cpp runtime/c/veritune.cpp)
target_link_libraries(veritune-runtime PRIVATE veritune_runtime)
# Its own files only check and hand on their arguments.
target_compile_options(veritune-runtime PRIVATE -Os)
target_link_options(veritune-runtime PRIVATE ${only_what_is_used} ${for_large_pages})
target_include_directories(veritune-runtime INTERFACE $<INSTALL_INTERFACE:include>
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/runtime/c>)
set_target_properties(veritune-runtime PROPERTIES
                      OUTPUT_NAME veritune_runtime EXPORT_NAME runtime SOVERSION 1)

set(package lib/cmake/veritune_runtime)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${generated}/veritune_runtimeConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(TARGETS veritune-runtime EXPORT runtime LIBRARY DESTINATION lib COMPONENT runtime)
install(FILES runtime/c/veritune.h DESTINATION include COMPONENT runtime)
install(FILES ${generated}/veritune_runtimeConfigVersion.cmake DESTINATION ${package}
        COMPONENT runtime)
install(EXPORT runtime NAMESPACE veritune:: FILE veritune_runtimeConfig.cmake DESTINATION ${package}
        COMPONENT runtime)
