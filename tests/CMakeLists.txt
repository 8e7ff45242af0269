find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# The pool has a program of its own, small enough to build under ThreadSanitizer.
add_executable(thread_pool_tests runtime/thread_pool_test.cpp ../src/runtime/thread_pool.cpp)
target_link_libraries(thread_pool_tests PRIVATE veritune_support GTest::gtest_main)
gtest_discover_tests(thread_pool_tests DISCOVERY_MODE PRE_TEST)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX thread_pool_test)
add_executable(veritune_tests ${sources})
target_include_directories(veritune_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(veritune_tests PRIVATE veritune_tune GTest::gmock_main)
target_compile_options(veritune_tests PRIVATE -O1) # halves the time to build them
add_dependencies(veritune_tests veritune-agent thread_pool_tests)
gtest_discover_tests(veritune_tests DISCOVERY_MODE PRE_TEST)
