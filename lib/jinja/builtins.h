// The tables of built-in functions.
#pragma once

#include <span>

#include "lib/jinja/function.h"

namespace jinja {

// For the tables of filters.
inline constexpr unsigned kReadsMarkup = Function::kReadsMarkup;

std::span<const Function> EncodingFilters();
std::span<const Function> ListFilters();
std::span<const Function> MapFilters();
std::span<const Function> PatternFilters();
std::span<const Function> TextFilters();
std::span<const Function> ValueFilters();

std::span<const Function> Globals();
std::span<const Function> Tests();

std::span<const Function> StringMethods();
std::span<const Function> ListMethods();
std::span<const Function> DictMethods();

// Adds to `dict` a map or pairs, if the call has them at `position`, and then its named arguments.
void Update(Dict& dict, const Call& call, size_t position);
// The entries of `dict`, as tuples.
std::vector<Value> Pairs(Runtime& runtime, Dict& dict);
// Puts the items of lists in place of those lists, down to `levels`.
void Flatten(Runtime& runtime, std::span<const Value> items, int64_t levels, bool skip_nulls,
             std::vector<Value>& flat);

}  // namespace jinja
