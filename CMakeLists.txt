cmake_minimum_required(VERSION 3.20)
project(coala LANGUAGES C)

option(COALA_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra $<$<BOOL:${COALA_WERROR}>:-Werror>)
include_directories(runtime ${CMAKE_BINARY_DIR})

add_subdirectory(runtime/link)
