// The functions that Lockstep adds to those of Jinja2 and Ansible. docs/templates.md lists them.
#pragma once

#include <span>

#include "lib/jinja/function.h"

namespace lockstep::naming {

// Stored configs were made with these, so what they give must never change. Some have the name of
// one of Jinja2's filters, and hide it wherever their own parameters fit.
std::span<const jinja::Function> FunctionsOfDefaultSyntax();

std::span<const jinja::Function> FunctionsOfJinja2Syntax();

}  // namespace lockstep::naming
