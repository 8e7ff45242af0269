# Run by `cmake --install`, with `source` and `generated` set. It installs veritune.h and what that
# includes. Their includes get "veritune/" in front, so that names such as support/error.h cannot be
# taken for a program's own.
cmake_policy(VERSION 3.25)

function(find_header result name)
  set(${result} "" PARENT_SCOPE)
  foreach(folder ${source}/include/veritune ${source}/src ${generated})
    if(EXISTS ${folder}/${name})
      set(${result} ${folder}/${name} PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

set(waiting veritune.h)
set(seen ${waiting})
while(waiting)
  list(POP_FRONT waiting name)
  find_header(path ${name})
  file(READ ${path} text)
  string(REGEX MATCHALL "#include \"[^\"]+\"" included "${text}")
  list(TRANSFORM included REPLACE "#include \"(.+)\"" "\\1")
  foreach(other IN LISTS included)
    find_header(is_ours ${other})
    if(is_ours)
      string(REPLACE "#include \"${other}\"" "#include \"veritune/${other}\"" text "${text}")
      if(NOT other IN_LIST seen)
        list(APPEND seen ${other})
        list(APPEND waiting ${other})
      endif()
    endif()
  endforeach()
  # By way of a copy, since file(INSTALL) minds DESTDIR and keeps the manifest.
  file(WRITE ${generated}/public/${name} "${text}")
  cmake_path(GET name PARENT_PATH folder)
  file(INSTALL ${generated}/public/${name} DESTINATION ${CMAKE_INSTALL_PREFIX}/include/veritune/${folder}
       MESSAGE_NEVER)
endwhile()
