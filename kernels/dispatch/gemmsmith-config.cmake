# find_package(gemmsmith REQUIRED PATHS <this folder>), then link to gemmsmith::gemmsmith.
# gemmsmith_FOLDER is what to pass to gemmsmith_load.
set(gemmsmith_FOLDER "${CMAKE_CURRENT_LIST_DIR}")
if(NOT TARGET gemmsmith::gemmsmith)
  enable_language(C)
  add_library(gemmsmith_dispatcher STATIC "${gemmsmith_FOLDER}/gemmsmith.c")
  set_target_properties(gemmsmith_dispatcher PROPERTIES C_STANDARD 11 POSITION_INDEPENDENT_CODE ON)
  target_include_directories(gemmsmith_dispatcher PUBLIC "${gemmsmith_FOLDER}")
  target_link_libraries(gemmsmith_dispatcher PUBLIC ${CMAKE_DL_LIBS} m)
  add_library(gemmsmith::gemmsmith ALIAS gemmsmith_dispatcher)
endif()
