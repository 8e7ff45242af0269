cmake_minimum_required(VERSION 3.25)
project(tune_model CXX)

find_package(veritune 0.1 REQUIRED)
add_executable(tune_model tune_model.cpp)
target_link_libraries(tune_model PRIVATE veritune::veritune)
