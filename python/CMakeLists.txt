find_python_package(nanobind_folder nanobind)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder}/cmake)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS bindings.cpp diagnosis.cpp gpu_array.cpp model_editor.cpp plain_arrays.cpp
                    probing.cpp state.cpp)
target_link_libraries(_core PRIVATE veritune_report)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

# All that a wheel gets. It lies inside the package, where the extension looks for the rest.
install(TARGETS _core veritune veritune-agent veritune-llvm veritune-glslang
        DESTINATION veritune COMPONENT python EXCLUDE_FROM_ALL)
install(FILES _veritune_command.py DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
