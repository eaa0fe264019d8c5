// Tensors of one type with operators, so that a gradient's rule reads as its formula.
#pragma once

#include "compiler/ir/build.h"

namespace fhc::formula {

struct Expression {
  GraphBuilder* graph;
  Value value;

  operator Value() const { return value; }
};

/// An expression, or a number that takes the type of the last expression beside it.
struct Term {
  Term(const Expression& expression) : expression(expression) {}
  Term(double number) : number(number) {}

  Expression expression = {};
  double number = 0;
};

inline Expression apply(Function function, std::initializer_list<Term> terms) {
  Expression typed = {};
  for (const Term& term : terms)
    if (term.expression.value) typed = term.expression;
  SmallVector<Value> operands;
  for (const Term& term : terms)
    operands.push_back(term.expression.value ? term.expression.value
                                             : typed.graph->full(type_of(typed.value), term.number));
  return {typed.graph, typed.graph->map(function, operands)};
}

inline Expression operator+(Term a, Term b) { return apply(Function::add, {a, b}); }
inline Expression operator-(Term a, Term b) { return apply(Function::sub, {a, b}); }
inline Expression operator*(Term a, Term b) { return apply(Function::mul, {a, b}); }
inline Expression operator/(Term a, Term b) { return apply(Function::div, {a, b}); }
inline Expression operator<(Term a, Term b) { return apply(Function::lt, {a, b}); }
inline Expression operator&(Term a, Term b) { return apply(Function::bit_and, {a, b}); }
inline Expression operator-(const Expression& x) { return apply(Function::neg, {x}); }
inline Expression eq(Term a, Term b) { return apply(Function::eq, {a, b}); }
inline Expression exp(const Expression& x) { return apply(Function::exp, {x}); }
inline Expression where(const Expression& condition, Term then, Term otherwise) {
  return apply(Function::select, {condition, then, otherwise});
}

} // namespace fhc::formula
