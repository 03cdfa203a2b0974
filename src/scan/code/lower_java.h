#pragma once

#include "scan/code/lower.h"

/* lower_java.c */
unsigned java_flags_of(const Syntax *syntax);
bool java_is_among(const char *word, const char *words);
const Syntax *java_find_mark(Lowerer *lowerer, const Syntax *syntax, const char *names);
Node *java_make_function(Lowerer *lowerer, const Syntax *syntax, const char *name, Node *parameters,
                         Node *body);
Node *java_make_parameter(Lowerer *lowerer, const Syntax *syntax, const char *name);
Node *java_parameter_type(Lowerer *lowerer, const Syntax *syntax);
Node *java_parameters_of(Lowerer *lowerer, const Syntax *syntax);

/* lower_java_implied.c */
Node *java_call_method(Lowerer *lowerer, const Syntax *syntax, Node *object, const char *name,
                       Node *arguments);
Node *java_implied_members(Lowerer *lowerer, const Syntax *syntax);
