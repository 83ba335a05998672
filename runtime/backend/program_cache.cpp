#include "runtime/backend/program_cache.h"

#include <fstream>

#include "base/errors.h"
#include "base/paths.h"
#include "glsl/compiler.h"
#include "glsl/template.h"
#include "glsl/text.h"

namespace fragflow {

ProgramCache::ProgramCache(gl::Context& context, std::filesystem::path dump_folder)
    : context_{context}, dump_folder_{std::move(dump_folder)} {
  std::error_code failure;
  if (!dump_folder_.empty()) std::filesystem::create_directories(dump_folder_, failure);
  if (failure) throw invalid_argument("dump_shaders: cannot make {}: {}", to_utf8(dump_folder_), failure.message());
}

ProgramCache::Entry& ProgramCache::find_or_start(const glsl::Plan& plan) {
  glsl::write_key(plan, key_);
  if (const auto found = by_key_.find(key_); found != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front();
  }
  entries_.push_front(start(plan));
  by_key_.emplace(entries_.front().key, entries_.begin());
  if (entries_.size() > kCapacity) forget(entries_.back());
  return entries_.front();
}

bool ProgramCache::holds(const glsl::Plan& plan) {
  glsl::write_key(plan, key_);
  return by_key_.contains(key_);
}

ProgramCache::Entry ProgramCache::start(const glsl::Plan& plan) {
  glsl::Shader shader;
  try {
    shader = glsl::compile(plan);
  } catch (const Error& error) {
    throw within(plan.spec.name, error);
  }
  Entry entry{.key = key_,
              .computes = plan.dialect.computes,
              .has_loops = shader.has_loops,
              .is_untried = !shader.discards,
              .text = dump_folder_.empty() ? "" : shader.text};
  entry.program = context_.start_linking(std::move(shader));
  return entry;
}

void ProgramCache::finish(Entry& entry, const ProgramSpec& spec) try {
  try {
    context_.finish_linking(*entry.program);
    entry.is_linked = true;
    ++compiled_;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    entry.refusal = "does not compile:\n" + glsl::explain_log(error.what(), spec);
    entry.program = nullptr;
  }
  dump(spec, entry);
  entry.text = {};
} catch (const Error&) {
  forget(entry);
  throw;
}

void ProgramCache::forget(const Entry& entry) {
  const auto found = by_key_.find(entry.key);
  const auto place = found->second;
  by_key_.erase(found);
  entries_.erase(place);
}

void ProgramCache::forget_refusals() {
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (const Entry& next = *entry++; !next.refusal.empty()) forget(next);
  }
}

void ProgramCache::dump(const ProgramSpec& spec, const Entry& entry) const {
  if (dump_folder_.empty()) return;
  const auto path =
      dump_folder_ / fmt::format("{}{}-{:016x}.{}", glsl::is_identifier(spec.name) ? spec.name : "GPGPUProgram",
                                 entry.refusal.empty() ? "" : "_refused", std::hash<std::string>{}(entry.text),
                                 entry.computes ? "comp" : "frag");
  if (!(std::ofstream{path} << entry.text << std::flush)) throw resource_exhausted("cannot write {}", to_utf8(path));
}

void ProgramCache::report(Statistics& statistics) const {
  statistics.programs_compiled = compiled_;
  statistics.programs_cached = static_cast<std::int64_t>(entries_.size());
}

}  // namespace fragflow
