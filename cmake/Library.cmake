# The compiler as a C++ library, for find_package(veritune). It is static, since its symbols are
# hidden.
add_library(veritune_library INTERFACE)
target_link_libraries(veritune_library INTERFACE veritune_report)
target_include_directories(veritune_library INTERFACE $<INSTALL_INTERFACE:include>)
target_compile_features(veritune_library INTERFACE cxx_std_20)
set_target_properties(veritune_library PROPERTIES EXPORT_NAME veritune)

get_property(parts DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
list(FILTER parts INCLUDE REGEX "^veritune_")
list(FILTER parts EXCLUDE REGEX "_(main|cli)$")
install(TARGETS ${parts} veritune_flatbuffers veritune_onnx_schema veritune_opencl_headers
        EXPORT library ARCHIVE DESTINATION lib/veritune COMPONENT library)

install(CODE "set(source \"${PROJECT_SOURCE_DIR}\")\nset(generated \"${generated}\")" COMPONENT library)
install(SCRIPT ${PROJECT_SOURCE_DIR}/cmake/InstallHeaders.cmake COMPONENT library)

set(package lib/cmake/veritune)
configure_package_config_file(${PROJECT_SOURCE_DIR}/cmake/veritune-config.cmake.in
                              ${generated}/veritune-config.cmake INSTALL_DESTINATION ${package})
write_basic_package_version_file(${generated}/veritune-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${generated}/veritune-config.cmake ${generated}/veritune-config-version.cmake
        DESTINATION ${package} COMPONENT library)
install(EXPORT library NAMESPACE veritune:: FILE targets.cmake DESTINATION ${package}
        COMPONENT library)
