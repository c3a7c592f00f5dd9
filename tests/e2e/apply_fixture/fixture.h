#pragma once

#include <string>
#include <vector>

#include "tests/e2e/harness/fixture.h"
#include "tests/e2e/harness/proxy.h"
#include "tests/support/manifests.h"

namespace lockstep::e2e {

// What `lockstep apply -o json` or `lockstep diff -o json` printed.
struct Applied {
  explicit Applied(Output printed);

  const Json& object(size_t index = 0) const { return report.at("objects").at(index); }
  const std::string& message(size_t index = 0) const { return StringAt(object(index), "message"); }
  const std::string& name(size_t index = 0) const { return StringAt(object(index), "name"); }

  Output output;
  Json report;
  // Those of the objects, joined with spaces.
  std::string outcomes;
};

#define EXPECT_OUTCOMES(applied, expected)                   \
  do {                                                       \
    const Applied& checked = (applied);                      \
    EXPECT_EQ(checked.outcomes, expected) << checked.output; \
  } while (false)

// The CLI against a cluster in which no part of Lockstep runs.
class CliTest : public E2eTest {
 protected:
  using Manifests = std::vector<Json>;

  CliTest() : E2eTest({"controller-manager", "scheduler", "simulator"}) {}

  static std::string AsText(const Manifests& manifests);
  Applied Run(const std::string& verb, const Manifests& manifests, Args flags = {});
  Applied Put(const Manifests& manifests, Args flags = {}) {
    return Run("apply", manifests, std::move(flags));
  }
  // Under fixed names, and with permission to replace.
  Applied Force(const Manifests& manifests, Args flags = {});

  // Flags that send the CLI's requests through proxy().
  Args ViaProxy() const { return {"--kubeconfig", proxy_.WriteKubeconfig(), "-n", ns()}; }
  HttpProxy& proxy() { return proxy_; }
  // Has the proxy answer the requests that would create or update an object by a forced apply.
  void OnCreation(const Fault& fault);
  static bool IsCreation(const ProxiedRequest& request);
  // Applies and diffs again, and expects no difference and nothing but reads, not even a dry run.
  void ExpectSettled(const Manifests& manifests, const Args& flags = {});

  std::string Uid(const Json& manifest) const;

 private:
  HttpProxy proxy_ = [] {
    sandbox().Ensure({"apiserver"});
    return HttpProxy::ToApiServer(StringAt(sandbox().State(), "kubeconfig"));
  }();
};

}  // namespace lockstep::e2e
