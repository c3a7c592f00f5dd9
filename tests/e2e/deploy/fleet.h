// The main job, as this suite's workload.
#pragma once

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/e2e/harness/fixture.h"

namespace lockstep::e2e {

class FleetTest : public E2eTest {
 protected:
  static constexpr int kNodes = 3;

  void StartFleet() {
    AddNodes(kNodes, kCompute);
    AddServer();
    Apply(ReadText("examples/compute.yaml"));
    AwaitRollout();
  }

  void ChangeConfig() {
    Patch("ConfiguredDaemonSet", "nova-compute",
          absl::StrCat("spec: {values: {workers: ", ++workers_, "}}"));
  }

  // Until every node has a Ready pod with the latest config.
  void AwaitRollout() {
    const std::string line = absl::StrCat("workers = ", workers_, "\n");
    Eventually("every pod has " + line, [&] {
      return std::ranges::count_if(ReadyPods(), [&](const Json& pod) {
               const Json& volume = At(pod, "spec", "volumes").at(0);
               return absl::StrContains(
                   SecretData(StringAt(volume, "secret", "secretName"))["nova.conf"], line);
             }) == kNodes;
    });
    AwaitReady("ConfiguredDaemonSet", "nova-compute");
  }

 private:
  int workers_ = 4;
};

}  // namespace lockstep::e2e
