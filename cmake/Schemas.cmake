# ONNX's schema comes from its Python package, which is newer than Debian's library. It moves to a
# package of our own so that protobuf does not confuse it with another copy in the same process.
find_python_package(onnx_folder onnx)
add_library(veritune_onnx_schema STATIC)
foreach(schema onnx-ml onnx-data)
  set(stem ${generated}/${schema})
  file(READ ${onnx_folder}/${schema}.proto text)
  string(REPLACE "\npackage onnx;" "\npackage veritune.onnx.proto;" text "${text}")
  string(REPLACE "\nimport \"onnx/" "\nimport \"" text "${text}")
  file(WRITE ${stem}.proto.new "${text}")
  file(COPY_FILE ${stem}.proto.new ${stem}.proto ONLY_IF_DIFFERENT)
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --cpp_out=lite:${generated} -I${generated} ${schema}.proto
    DEPENDS ${stem}.proto)
  target_sources(veritune_onnx_schema PRIVATE ${stem}.pb.cc)
endforeach()
target_include_directories(veritune_onnx_schema SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(veritune_onnx_schema PUBLIC protobuf::libprotobuf-lite)
target_compile_options(veritune_onnx_schema PRIVATE -w -O1)
set_target_properties(veritune_onnx_schema PROPERTIES UNITY_BUILD OFF)

# The fixed parts of a reproducer are C files, which the library carries as strings.
set(reproducer_text "")
foreach(name common opencl cuda vulkan)
  set(template ${PROJECT_SOURCE_DIR}/src/reproducer/templates/${name}.c.in)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template})
  file(READ ${template} text)
  string(APPEND reproducer_text "inline constexpr char ${name}_template[] = R\"c(${text})c\";\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/reproducer_templates.h @ONLY CONTENT "@reproducer_text@")
