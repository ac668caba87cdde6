#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "perf_compat/records/synthesized.h"
#include "perf_compat/samples/sample_session.h"
#include "perf_compat/sqlite/calls.h"
#include "perf_compat/sqlite/schema.h"
#include "perf_compat/sqlite/tasks.h"
#include "symbols/resolver.h"

namespace branchline::perf_compat::sqlite {

// Fills a database with a session's samples, and the calls that they show.
class Exporter {
 public:
  // `path` is an empty file, which messages call `name`.
  Exporter(samples::SampleSession& session, const std::string& path, const std::string& name,
           Warnings& warnings);

  samples::Needs needs();
  // Call it once the session has run.
  void finish();

 private:
  class Feed;

  void add_sample(const samples::Sample& sample);
  void add_details(uint64_t id, const SynthesizedFields& fields);
  void add_record(const perfdata::Record& record, const samples::Sample& sample);
  void add_switch(const perfdata::Switch& change, const samples::Sample& sample);
  AddressIds place_of(const symbols::Location& location);
  uint64_t path_of_callchain(const samples::Sample& sample);

  Warnings& warnings_;
  Schema schema_;
  Tasks tasks_{schema_};
  CallPaths paths_;
  symbols::Resolver resolver_;
  std::vector<symbols::Location> frames_;
  std::vector<uint64_t> event_ids_;  // by Event::index
  std::unordered_map<const symbols::Image*, uint64_t> dso_ids_;
  std::unordered_map<const symbols::Symbol*, uint64_t> symbol_ids_;
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> unnamed_ids_;  // by dso and address in it
  // By tid and thread, and by CPU for the idle task.
  std::map<std::tuple<int32_t, uint64_t, int32_t>, CallStack> stacks_;
};

}  // namespace branchline::perf_compat::sqlite
