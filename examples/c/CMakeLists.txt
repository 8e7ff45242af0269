cmake_minimum_required(VERSION 3.16)
project(run_model C)

find_package(veritune_runtime REQUIRED)
add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE veritune::runtime)
add_executable(decode decode.c)
target_link_libraries(decode PRIVATE veritune::runtime)
