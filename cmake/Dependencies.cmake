# scripts/packages.txt lists the Debian packages that provide these.
find_package(LLVM 19.1 CONFIG QUIET HINTS /usr/lib/llvm-19)
if(NOT LLVM_FOUND)
  message(FATAL_ERROR "Veritune needs LLVM 19.1 and the libraries in scripts/packages.txt. "
                      "On Debian, `make packages` installs them.")
endif()
find_package(LLD CONFIG REQUIRED HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)

find_package(CLI11 CONFIG REQUIRED)
find_package(glslang CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Protobuf REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(images REQUIRED IMPORTED_TARGET stb libexif zlib)
find_path(TOML_HEADERS toml++/toml.h REQUIRED)

if(VERITUNE_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
endif()

# Sets `result` to the folder of a Python package, without importing it.
function(find_python_package result name)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT folder)
    message(FATAL_ERROR "The build needs the Python package ${name} in ${Python_EXECUTABLE}.")
  endif()
  set(${result} ${folder} PARENT_SCOPE)
endfunction()
