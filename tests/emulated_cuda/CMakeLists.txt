# Stand-ins for libcuda and NVRTC that run kernels on the processor. settings.h says more.

add_library(emulated_cuda SHARED contexts.cpp devices.cpp errors.cpp events.cpp execution.cpp
            fiber.cpp graphs.cpp memory.cpp modules.cpp streams.cpp)
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
# Like a real driver, it keeps its state, and above all a sticky error, until the process ends.
target_link_options(emulated_cuda PRIVATE LINKER:-z,nodelete)

add_library(emulated_nvrtc SHARED host_compiler.cpp nvrtc.cpp)
set_target_properties(emulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)

file(READ kernel.h kernel)
file(READ prelude.h prelude)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernel.h prelude.h)
file(CONFIGURE OUTPUT generated/prelude.inc CONTENT [[R"prelude(@kernel@@prelude@)prelude"]] @ONLY)
target_include_directories(emulated_nvrtc PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(emulated_nvrtc PRIVATE HOST_COMPILER="${CMAKE_CXX_COMPILER}")

foreach(library emulated_cuda emulated_nvrtc)
  target_include_directories(${library} SYSTEM PRIVATE ${cuda_headers})
  # Sanitizers cannot follow the fibers, and programs built without them load these too.
  target_compile_options(${library} PRIVATE -fno-sanitize=all -O1)
  # A process that also loads NVIDIA's libraries must not have our calls bound to theirs.
  target_link_options(${library} PRIVATE -fno-sanitize=all LINKER:-Bsymbolic)
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES
                        UNITY_BUILD OFF LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
