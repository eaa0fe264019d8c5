fhc_add_test(dsl_test SOURCES dim_test.cpp errors_test.cpp settings_test.cpp LIBRARIES fh_dsl)

# Users compile models with either compiler, and the two evaluate constant expressions differently.
find_program(FHC_GCC NAMES g++-12 g++)
find_program(FHC_CLANG NAMES clang++-22 clang++)
foreach(family GCC CLANG)
  string(TOLOWER ${family} name)
  set(check ${FHC_${family}} -std=c++20 -fsyntax-only -Wall -Wextra -Wno-missing-field-initializers -Werror
            -I${PROJECT_SOURCE_DIR}/dsl)
  add_test(NAME well_formed_${name} COMMAND ${check} ${CMAKE_CURRENT_SOURCE_DIR}/well_formed.cpp)
  add_test(NAME with_tokenizer_${name}
           COMMAND ${check} -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/with_tokenizer.cpp)
  add_test(NAME ill_formed_${name} COMMAND ${check} -DMISTAKE ${CMAKE_CURRENT_SOURCE_DIR}/ill_formed.cpp)
  set_tests_properties(ill_formed_${name} PROPERTIES PASS_REGULAR_EXPRESSION "the_model_is_ill_formed")
  if(NOT FHC_${family})
    set_tests_properties(well_formed_${name} with_tokenizer_${name} ill_formed_${name} PROPERTIES DISABLED ON)
  endif()
endforeach()
