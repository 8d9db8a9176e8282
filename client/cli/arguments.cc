#include "client/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <filesystem>
#include <system_error>

#include "client/cli/console.h"
#include "client/cpp/address.h"
#include "client/cpp/text.h"

namespace quantd::client {
namespace {

int BadUsage(const std::string& message) {
  PrintError(absl::InvalidArgumentError(message + " (see quantctl --help)"));
  return kExitBadUsage;
}

// An unset shell variable must not quietly mean something else.
std::string CheckNotEmpty(const std::string& value) { return value.empty() ? "it is empty" : ""; }

std::string CheckAddress(const std::string& value) {
  return std::string(ParseAddress(value).status().message());
}

std::string CheckFormat(const std::string& value) {
  return value == "native" ? "" : "unknown format " + Quote(value) + "; the only one so far is native";
}

}  // namespace

std::variant<Arguments, int> ParseArguments(int argc, char** argv) {
  Arguments arguments;
  std::string format;

  CLI::App app("Quantizes checkpoints through a quantd server.", "quantctl");
  app.set_version_flag("--version", "quantctl " QUANTD_VERSION);
  app.require_subcommand(0, 1);
  CLI::App* quantize = app.add_subcommand("quantize", "Quantize a .safetensors file or a model folder");
  CLI::App* dequantize = app.add_subcommand("dequantize", "Turn native output back into floats");
  CLI::App* schemes = app.add_subcommand("schemes", "List the schemes");
  CLI::App* info = app.add_subcommand("info", "Show the server's version, devices and memory");
  for (CLI::App* level : {&app, quantize, dequantize, schemes, info}) {
    level
        ->add_option("--server", arguments.server,
                     "HOST:PORT or unix:PATH; without it, a private quantd starts")
        ->type_name("ADDR")
        ->check(CheckAddress);
  }

  for (CLI::App* command : {quantize, dequantize}) {
    command->add_option("IN", arguments.input, "A .safetensors file or a Hugging Face model folder")
        ->type_name("PATH")
        ->required()
        ->check(CheckNotEmpty);
    command
        ->add_option("OUT", arguments.output, "A file; or a folder, if IN is one and OUT is no .safetensors")
        ->type_name("PATH")
        ->required()
        ->check(CheckNotEmpty);
    command->add_flag("--overwrite", arguments.overwrite, "Replace OUT once the new output is complete");
  }
  quantize->add_option("--scheme", arguments.scheme, "A name from `quantctl schemes`, such as int4wo-128")
      ->type_name("NAME")
      ->required()
      ->check(CheckNotEmpty);
  quantize->add_option("--format", format, "native: the default for a file, and required for a folder")
      ->type_name("FORMAT")
      ->check(CheckFormat);
  quantize->add_flag("--stats", arguments.statistics, "List the layers with the largest error");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return BadUsage(error.what());
  }

  if (app.get_subcommands().empty()) return BadUsage("give a command: quantize, dequantize, schemes or info");
  if (dequantize->parsed()) arguments.command = Command::kDequantize;
  if (schemes->parsed()) arguments.command = Command::kSchemes;
  if (quantize->parsed()) {
    arguments.command = Command::kQuantize;
    std::error_code ignored;
    if (format.empty() && std::filesystem::is_directory(arguments.input, ignored)) {
      return BadUsage(
          "a model folder needs --format native for now, since its default will be compressed-tensors");
    }
  }
  return arguments;
}

}  // namespace quantd::client
