#pragma once

#include <string>
#include <vector>

#include "tests/e2e/harness/fixture.h"
#include "tests/support/manifests.h"

namespace lockstep::e2e {

// One ManifestSet, "set", whose account "deployer" is an administrator of the namespace.
class ManifestSetTest : public E2eTest {
 protected:
  ManifestSetTest()
      : E2eTest({"controller-manager", "scheduler", "simulator", "naming", "gateway"}) {}
  void SetUp() override;

  // `spec` is YAML, and is merged into the set's. Declare() does not wait; Settle() waits for
  // Ready.
  void Declare(const std::vector<Json>& resources, std::string_view spec = "{}");
  Json Settle(const std::vector<Json>& resources, std::string_view spec = "{}");
  std::string AwaitSetReason(std::string_view reason) {
    return AwaitReason("ManifestSet", "set", reason);
  }
  void DeleteSet(const Json& options = {});

  // Makes the gateway look at the set again, and waits until it has.
  void Poke();
  // The gateway's writes to this resource, such as "configmaps", as their verbs.
  std::vector<std::string> WritesTo(std::string_view resource) const;
  // Of the ConfigMap "config".
  std::string Value() const { return StringAt(Get("ConfigMap", "config"), "data", "a"); }

 private:
  int pokes_ = 0;
};

}  // namespace lockstep::e2e
