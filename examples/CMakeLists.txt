# The examples. They are built with Sonde's tests, or by themselves against an installed Sonde.
cmake_minimum_required(VERSION 3.16)
project(sonde-examples LANGUAGES C)

if(NOT TARGET sonde::sonde)
  find_package(sonde 0.1 REQUIRED)
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

file(GLOB sources CONFIGURE_DEPENDS engine/*.c)
add_executable(engine ${sources})
# GCC leaves the engine's loops scalar at -O2.
target_compile_options(engine PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
target_link_libraries(engine PRIVATE sonde::sonde sonde::read m)

add_executable(batching batching.c)
target_link_libraries(batching PRIVATE sonde::sonde m)
