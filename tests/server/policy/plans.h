// Short ways to make plans and to look at them.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "server/policy/checkpoint_plan.h"

namespace quantd::test {

// A file of tests/golden/configs, with its keys in order.
nlohmann::ordered_json ConfigGolden(const std::string& name);

struct Module {
  std::string name;
  std::vector<int64_t> shape;
  ModuleKind kind = ModuleKind::kLinear;
};

Selector FromPolicy(const std::string& text, std::vector<std::string> exclude = {});
Selector FromScheme(const std::string& name, std::vector<std::string> exclude = {});

// The modules must outlive the plan.
absl::StatusOr<LayerPlan> Resolve(const std::vector<Module>& modules, const Selector& selector,
                                  const PlanOptions& options = {}, const std::string& config = "");

// For each layer its weights' preset, or "-".
std::vector<std::string> Presets(const LayerPlan& plan);

// Each as "REASON: message; remedy", with a "!" before those that block. A refusal is one "ERROR REASON:
// message".
std::vector<std::string> Findings(const LayerPlan& plan);
std::vector<std::string> FindingsOf(const std::vector<Module>& modules, const Selector& selector,
                                    const PlanOptions& options = {}, const std::string& config = "");
std::string Refusal(const absl::Status& status);

// Matches text that starts with the first of `words` and holds the others.
testing::Matcher<const std::string&> Says(const std::vector<std::string>& words);

}  // namespace quantd::test
