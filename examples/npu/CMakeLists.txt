cmake_minimum_required(VERSION 3.18)
project(npu LANGUAGES C)

set(CMAKE_C_STANDARD 11)
find_package(Threads REQUIRED)

add_library(npu MODULE driver/program.c driver/execute.c driver/queue.c)
target_compile_options(npu PRIVATE -Wall -Wextra)
target_link_libraries(npu PRIVATE Threads::Threads m)
install(TARGETS npu DESTINATION opdock_npu)
