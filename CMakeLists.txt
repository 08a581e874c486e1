cmake_minimum_required(VERSION 3.16)

file(STRINGS include/sonde/base.h version_line REGEX "define SONDE_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(sonde VERSION ${version} LANGUAGES C
        DESCRIPTION "A profiler and numerical debugger for model inference")

option(SONDE_WERROR "Treat warnings as errors" OFF)
option(SONDE_TESTS "Build the tests and their fixtures" OFF)
option(SONDE_BENCHMARKS "Build the benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the layout of an installed one, so both find their parts alike.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)

add_compile_definitions(_GNU_SOURCE)
# Hooks and observers have fixed signatures, and tables leave their last members out.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-unused-parameter
                    -Wno-missing-field-initializers -ffunction-sections -fdata-sections
                    $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes> $<$<BOOL:${SONDE_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

function(glob_sources variable)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

glob_sources(sources src/core)
add_library(core STATIC ${sources})
target_include_directories(core PUBLIC src include PRIVATE ${XXHASH_INCLUDE})

# What runs inside the observed program. It is never unloaded: threads and exit handlers point to it.

glob_sources(sources src/target/recorder)
add_library(sonde SHARED ${sources})
add_library(sonde::sonde ALIAS sonde)
set(exports ${PROJECT_SOURCE_DIR}/src/target/recorder/exports.map)
set_target_properties(sonde PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
target_include_directories(sonde INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:include>)
target_link_libraries(sonde PRIVATE core Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(sonde PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:-z,now)

glob_sources(sources src/target/probes/interpose src/target/probes/ggml src/target/probes/llama)
add_library(sonde-ggml MODULE ${sources})
set_target_properties(sonde-ggml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sonde
                      INSTALL_RPATH "$ORIGIN/.." BUILD_WITH_INSTALL_RPATH ON)
target_compile_options(sonde-ggml PRIVATE -fexceptions -fno-plt)
target_link_libraries(sonde-ggml PRIVATE sonde core Threads::Threads ${CMAKE_DL_LIBS})

glob_sources(sources src/target/probes/heap)
add_library(sonde-heap MODULE ${sources})
set_target_properties(sonde-heap PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sonde
                      INSTALL_RPATH "$ORIGIN/.." BUILD_WITH_INSTALL_RPATH ON)
target_compile_options(sonde-heap PRIVATE -fexceptions -fno-plt)
target_link_libraries(sonde-heap PRIVATE sonde core Threads::Threads ${CMAKE_DL_LIBS})

# What runs outside it.

glob_sources(sources src/tool)
list(FILTER sources EXCLUDE REGEX "/(cli|library)/[^/]*$")
add_library(tool STATIC ${sources})
target_compile_definitions(tool PRIVATE PROBE_FOLDER="../lib/sonde")
target_link_libraries(tool PUBLIC core PkgConfig::ZSTD PkgConfig::LIBDW m)

glob_sources(sources src/tool/library)
add_library(sonde-read SHARED ${sources})
add_library(sonde::read ALIAS sonde-read)
set_target_properties(sonde-read PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME read)
target_include_directories(sonde-read INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                $<INSTALL_INTERFACE:include>)
target_link_libraries(sonde-read PRIVATE tool)
target_link_options(sonde-read PRIVATE LINKER:--version-script=${exports})

glob_sources(sources src/tool/cli)
add_executable(sonde-cli ${sources})
set_target_properties(sonde-cli PROPERTIES OUTPUT_NAME sonde)
target_link_libraries(sonde-cli PRIVATE tool)

foreach(part heap monitor profile)
  include(cmake/${part}.cmake OPTIONAL)
endforeach()

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()
if(SONDE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
if(SONDE_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
