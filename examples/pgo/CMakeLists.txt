# A project of its own, on which docs/recipes.md shows each kind of profile.
cmake_minimum_required(VERSION 3.18)
project(tokens LANGUAGES C)

include(profiles.cmake)

add_executable(tokens main.c lexer.c)
use_profiles(tokens)
