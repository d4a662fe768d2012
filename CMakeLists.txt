cmake_minimum_required(VERSION 3.20)
project(aiefold LANGUAGES NONE)

option(AIEFOLD_SANITIZE "Build the packing kernel with AddressSanitizer and UBSan" OFF)

# pip builds the kernel, with the nanobind that it has installed for the build.
if(SKBUILD)
  enable_language(CXX)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  find_package(Threads REQUIRED)
  set(native aiefold/lower/native)
  nanobind_add_module(_kernel NOMINSIZE ${native}/module.cpp ${native}/gather.cpp ${native}/encoders.cpp)
  target_compile_features(_kernel PRIVATE cxx_std_20)
  target_compile_options(_kernel PRIVATE -Wall -Wextra -ffp-contract=off -fno-trapping-math)
  target_link_libraries(_kernel PRIVATE Threads::Threads)
  if(AIEFOLD_SANITIZE)
    target_compile_options(_kernel PRIVATE -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(_kernel PRIVATE -fsanitize=address,undefined)
  endif()
  install(TARGETS _kernel LIBRARY DESTINATION ${native})
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

# The tests get a virtual environment of their own, in the build folder.
find_program(MAKE_PROGRAM NAMES gmake make REQUIRED)
add_custom_target(check-aiefold
  COMMAND ${MAKE_PROGRAM} test PYTHON=${Python_EXECUTABLE} VENV=${PROJECT_BINARY_DIR}/venv
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Running aiefold's lit and pytest suites"
  USES_TERMINAL
  VERBATIM)
