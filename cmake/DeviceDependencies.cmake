# What the agent and the runtime need: headers, which are the same for every platform.
find_package(Threads REQUIRED)
find_program(FLATC flatc NO_CMAKE_FIND_ROOT_PATH)
need(FLATC flatc flatbuffers-compiler)

# A cross compiler must see these, and none of the build machine's other headers. Drivers are opened
# at run time, so one build runs with or without them.
file(MAKE_DIRECTORY ${generated}/headers)
set(headers CL/cl.h flatbuffers/flatbuffers.h fmt/core.h vk_video/vulkan_video_codecs_common.h
            vulkan/vulkan_core.h xxhash.h)
set(header_packages opencl-c-headers libflatbuffers-dev libfmt-dev libvulkan-dev libvulkan-dev
                    libxxhash-dev)
foreach(header package IN ZIP_LISTS headers header_packages)
  string(REGEX REPLACE "/.*" "" top ${header})
  string(MAKE_C_IDENTIFIER ${top}_HEADERS folder)
  find_path(${folder} ${header} PATHS /usr/include /usr/local/include NO_CMAKE_FIND_ROOT_PATH)
  need(${folder} "the header ${header}" ${package})
  file(CREATE_LINK ${${folder}}/${top} ${generated}/headers/${top} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${generated}/headers)
add_library(veritune_opencl_headers INTERFACE)
target_compile_definitions(veritune_opencl_headers INTERFACE CL_TARGET_OPENCL_VERSION=120)

if(VERITUNE_DEVICE_ONLY)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt CONFIG QUIET)
  need(fmt_FOUND fmt libfmt-dev)
endif()

set(flatbuffers_schemas ${PROJECT_SOURCE_DIR}/src/runtime/format/artifact.fbs
                        ${PROJECT_SOURCE_DIR}/src/runtime/format/probes.fbs
                        ${PROJECT_SOURCE_DIR}/src/device/protocol.fbs)
set(flatbuffers_headers ${generated}/artifact_generated.h ${generated}/probes_generated.h
                        ${generated}/protocol_generated.h)
add_custom_command(
  OUTPUT ${flatbuffers_headers}
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api --cpp-ptr-type std::shared_ptr
          -I ${PROJECT_SOURCE_DIR}/src/runtime/format -o ${generated} ${flatbuffers_schemas}
  DEPENDS ${flatbuffers_schemas})
add_library(veritune_flatbuffers INTERFACE ${flatbuffers_headers})
target_include_directories(veritune_flatbuffers SYSTEM INTERFACE $<BUILD_INTERFACE:${generated}>)
