# Collects all that a build lacks into one message. Whoever builds through pip has no checkout, and
# would otherwise learn of one library at each attempt.
set(missing_things "")
set(missing_packages "")

# `found` names the variable that the search has set.
macro(need found thing debian_package)
  if(NOT ${found})
    string(APPEND missing_things "  ${thing}\n")
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

function(stop_if_anything_is_missing)
  if(missing_packages)
    list(REMOVE_DUPLICATES missing_packages)
    list(JOIN missing_packages " " packages)
    message(FATAL_ERROR "To build Veritune from source, this machine still needs:\n${missing_things}"
                        "On Debian 12, install that with:\n  sudo apt-get install ${packages}\n"
                        "If it is installed in an unusual place, add that to CMAKE_PREFIX_PATH. "
                        "A wheel of Veritune needs none of it.")
  endif()
endfunction()
