cmake_minimum_required(VERSION 3.20)
project(aiefold LANGUAGES NONE)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

# The tests get a virtual environment of their own, in the build folder.
find_program(MAKE_PROGRAM NAMES gmake make REQUIRED)
add_custom_target(check-aiefold
  COMMAND ${MAKE_PROGRAM} test PYTHON=${Python_EXECUTABLE} VENV=${PROJECT_BINARY_DIR}/venv
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Running aiefold's lit and pytest suites"
  USES_TERMINAL
  VERBATIM)
