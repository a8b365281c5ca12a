# It knows nothing of qcomm's package.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

find_package(exporter REQUIRED)
add_executable(user main.cpp)
target_link_libraries(user PRIVATE exporter::exporter)
add_custom_target(run COMMAND user)
