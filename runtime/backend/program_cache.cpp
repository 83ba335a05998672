#include "runtime/backend/program_cache.h"

#include <fstream>

#include "base/errors.h"
#include "glsl/compiler.h"
#include "glsl/template.h"
#include "glsl/text.h"

namespace fragflow {

ProgramCache::ProgramCache(gl::Context& context, std::filesystem::path dump_folder)
    : context_{context}, dump_folder_{std::move(dump_folder)} {
  std::error_code failure;
  if (!dump_folder_.empty()) std::filesystem::create_directories(dump_folder_, failure);
  if (failure) throw invalid_argument("dump_shaders: cannot make {}: {}", dump_folder_.string(), failure.message());
}

const ProgramCache::Entry& ProgramCache::find_or_compile(const glsl::Plan& plan) {
  glsl::write_key(plan, key_);
  if (const auto found = by_key_.find(key_); found != by_key_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front();
  }
  entries_.push_front(compile(plan));
  by_key_.emplace(entries_.front().key, entries_.begin());
  ++compiled_;
  if (entries_.size() > kCapacity) {
    by_key_.erase(entries_.back().key);
    entries_.pop_back();
  }
  return entries_.front();
}

ProgramCache::Entry ProgramCache::compile(const glsl::Plan& plan) {
  glsl::Shader shader;
  try {
    shader = glsl::compile(plan);
  } catch (const Error& error) {
    throw within(plan.spec.name, error);
  }
  try {
    Entry entry{key_, context_.link({shader.vertex_text, shader.text, shader.samplers, shader.uniforms}),
                shader.has_loops};
    dump(plan.spec.name, shader.text);
    return entry;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    dump(plan.spec.name + "_refused", shader.text);
    const std::string log = glsl::explain_log(error.what(), glsl::joined_code(plan.spec));
    if (&plan.spec == users_program) throw invalid_argument("{} does not compile:\n{}", plan.spec.name, log);
    throw device_error("the built-in shader {} does not compile on {}:\n{}", plan.spec.name,
                       context_.capabilities().device.renderer, log);
  }
}

void ProgramCache::dump(std::string_view name, const std::string& text) const {
  if (dump_folder_.empty()) return;
  const auto path = dump_folder_ / fmt::format("{}-{:016x}.frag", glsl::is_identifier(name) ? name : "GPGPUProgram",
                                               std::hash<std::string>{}(text));
  if (!(std::ofstream{path} << text << std::flush)) throw resource_exhausted("cannot write {}", path.string());
}

void ProgramCache::report(Statistics& statistics) const {
  statistics.programs_compiled = compiled_;
  statistics.programs_cached = static_cast<std::int64_t>(entries_.size());
}

}  // namespace fragflow
