#include "lib/base/status.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/load.h"
#include "services/naming/input.h"
#include "services/naming/naming.h"
#include "services/naming/template.h"

namespace lockstep::naming {
namespace {

// Leaves room below the limit on a gRPC message.
constexpr size_t kMaxResponseBytes = size_t{48} << 20;

absl::StatusOr<std::vector<jinja::Template>> ParseAll(const v1::RenderRequest& request) {
  if (!v1::TemplateSyntax_IsValid(request.template_syntax())) {
    return absl::InvalidArgumentError("template_syntax is not one that this server knows");
  }
  jinja::Environment environment(
      TemplateSettings(request.template_syntax(), "set templateSyntax: Jinja2"),
      {request.partials().begin(), request.partials().end()});
  std::vector<jinja::Template> templates;
  TemplateErrors errors;
  for (const v1::Template& source : request.templates()) {
    absl::StatusOr<jinja::Template> parsed = environment.Parse(source.name(), source.text());
    errors.Add(parsed.status());
    if (errors.full()) break;
    if (parsed.ok()) templates.push_back(*std::move(parsed));
  }
  RETURN_IF_ERROR(errors.ToStatus("InvalidTemplate"));
  return templates;
}

// Stops early once the outputs take more than `room`.
absl::StatusOr<v1::Rendering> RenderOne(const std::vector<jinja::Template>& templates,
                                        v1::TemplateSyntax syntax, std::string_view context_text,
                                        size_t room) {
  ASSIGN_OR_RETURN(const Json context, ParseJson(context_text));
  if (!context.is_object()) return absl::InvalidArgumentError("the context is not a JSON object");
  std::vector<const Json*> variables = {&context};
  if (syntax == v1::TEMPLATE_SYNTAX_JINJA2) variables.push_back(&At(context, "values"));

  v1::Rendering rendering;
  TemplateErrors errors;
  int64_t budget = kRenderBudget;
  size_t bytes = 0;
  for (const jinja::Template& each : templates) {
    absl::StatusOr<std::string> output = each.Render(variables, budget);
    errors.Add(output.status());
    if (output.ok()) bytes += (*rendering.add_outputs() = *std::move(output)).size();
    if (bytes > room || budget < 0 || errors.full()) break;
  }
  RETURN_IF_ERROR(errors.ToStatus("RenderFailed"));
  return rendering;
}

}  // namespace

absl::StatusOr<v1::RenderResponse> Render(const v1::RenderRequest& request, absl::Time deadline) {
  RETURN_IF_ERROR(CheckBatchSize(
      std::max({request.templates_size(), request.contexts_size(), request.partials_size()})));
  ASSIGN_OR_RETURN(const std::vector<jinja::Template> templates, ParseAll(request));
  v1::RenderResponse response;
  for (const jinja::Template& each : templates) {
    if (absl::Now() > deadline) return absl::DeadlineExceededError("parsing took too long");
    const std::set<std::string> variables = each.Variables();
    v1::TemplateUsage& usage = *response.add_usages();
    usage.mutable_variables()->Assign(variables.begin(), variables.end());
    RETURN_IF_ERROR(rpc::Hold(usage.SpaceUsedLong()));
  }

  size_t room = kMaxResponseBytes;
  for (const std::string& context : request.contexts()) {
    if (absl::Now() > deadline) return absl::DeadlineExceededError("rendering took too long");
    absl::StatusOr<v1::Rendering> result =
        RenderOne(templates, request.template_syntax(), context, room);
    v1::Rendering& rendering = *response.add_renderings();
    if (result.ok()) {
      rendering = *std::move(result);
    } else {
      *rendering.mutable_error() = rpc::ToProto(WithReason(result.status(), "RenderFailed"));
    }
    const size_t bytes = rendering.ByteSizeLong();
    if (bytes > room) {
      return WithReason(absl::ResourceExhaustedError("the outputs pass 48 MiB together"),
                        "OutputTooLarge");
    }
    room -= bytes;
    RETURN_IF_ERROR(rpc::Hold(bytes));
  }
  return response;
}

}  // namespace lockstep::naming
