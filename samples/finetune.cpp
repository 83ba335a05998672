// Cuts a published network at an inner node, trains a new head on a folder of images, and saves the result.
// By default `samples/run finetune` fetches a network that was trained to read faces (MIT licence), and teaches it
// Fashion-MNIST's garments.

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "fragflow/fragflow.h"
#include "samples/common/fashion_mnist.h"
#include "samples/common/image_model.h"
#include "samples/common/sample.h"

namespace {

using namespace fragflow;
using samples::FashionMnist;
namespace fs = std::filesystem;

struct Settings {
  std::string model;
  std::string node = "StatefulPartitionedCall/model_1/add_2/add";
  double low = -1;
  double high = 1;
  int side = 96;
  std::string images;
  int garments = 1000;
  int epochs = 2;
  int batch_size = 32;
  bool unfreeze = false;
  double min_accuracy = 0;
};

/// Writes the first garments as a folder of images per class, unless an earlier run has.
fs::path write_garments(const Backend& gpu, const fs::path& parent, int count) {
  fs::path folder = parent / fmt::format("garments-{}", count);
  if (exists(folder)) return folder;
  const FilePath unfinished = folder.string() + ".part";
  const FashionMnist data = FashionMnist::training();
  for (int i = 0; i < std::min(count, data.size()); ++i) {
    save_image(unfinished / FashionMnist::kClasses[data.label(i)] / fmt::format("{}.png", i),
               gpu.tensor({FashionMnist::kSide, FashionMnist::kSide}, data.image(i)));
  }
  rename(unfinished, folder);
  return folder;
}

/// The shape of one image, as a batch.
Shape image_shape(const samples::ImageModel& model, int side) {
  const Shape& shape = model.shape();
  if (shape[0] > 1) throw std::runtime_error{"the model must take one image, or any number of them"};
  return {1, shape[1] < 0 ? side : shape[1], shape[2] < 0 ? side : shape[2], shape[3] < 0 ? 3 : shape[3]};
}

/// Images from 0 to 1, as the model takes them.
Dataset inputs_for(const samples::ImageModel& model, const Dataset& images, const Settings& settings) {
  const bool file_says = model.model().normalization(model.model().inputs()[0].name).has_value();
  return {images.size, [=](const Backend& gpu, std::span<const int> indices) {
            Batch batch = images.load(gpu, indices);
            Tensor& x = batch.inputs[0];
            x = file_says ? model.input_for(x) : model.arranged(x * (settings.high - settings.low) + settings.low);
            return batch;
          }};
}

Model make_head(const samples::ImageModel& base, const Shape& image, int classes) {
  const Backend gpu = base.model().backend();
  Shape features = base.model().prepare({base.arranged(gpu.zeros(image)).shape()})[0];
  const int rows = base.has_channels_first() ? 2 : 1;
  std::vector<Layer> layers;
  if (features.rank() == 4 && base.has_channels_first())
    layers.push_back(Layer{"Permute", {{"dims", std::vector{2, 3, 1}}}});
  if (features.rank() == 4) {  // A coarse grid keeps where things are, which a global pool would lose.
    const std::vector<int> cell{(features[rows] + 3) / 4, (features[rows + 1] + 3) / 4};
    layers.push_back(Layer{"AveragePooling2D", {{"pool_size", cell}}});
  }
  // Nothing is known of the features' scale, and a batch of one has no statistics.
  layers.push_back(base.shape()[0] == 1 ? Layer{"LayerNormalization"}
                                        : Layer{"BatchNormalization", {{"momentum", 0.9}}});
  layers.insert(layers.end(), {Layer{"Flatten"}, Layer{"Dropout", {{"rate", 0.2}}},
                               Layer{"Dense", {{"name", "classes"}, {"units", classes}, {"activation", "softmax"}}}});
  features[0] = -1;
  return sequential(gpu, {.name = "features", .shape = features}, layers);
}

void fine_tune(const Backend& gpu, const Settings& settings, const fs::path& output) {
  const samples::ImageModel base{Model::load(gpu, settings.model).cut({settings.node})};
  const int batch_size = base.shape()[0] == 1 ? 1 : settings.batch_size;
  const Shape image = image_shape(base, settings.side);
  const fs::path folder =
      settings.images.empty() ? FilePath{write_garments(gpu, output, settings.garments)} : FilePath{settings.images};
  const auto [dataset, classes] = image_folder(folder, {.size = {image[1], image[2]}, .channels = image[3]});
  const auto [training, validation] = split_dataset(inputs_for(base, dataset, settings), 0.2);
  fmt::print("{} images of {} classes in {}\n", dataset.size, classes.size(), folder.string());

  base.model().set_trainable(false);
  const Model model = base.model().then(make_head(base, image, static_cast<int>(classes.size())));
  const int steps = settings.epochs * ((training.size - 1) / batch_size + 1);
  FitOptions options{.losses = {sparse_categorical_crossentropy},
                     .metrics = {{"accuracy", accuracy}},
                     .batch_size = batch_size,
                     .epochs = settings.epochs,
                     .optimizer = Adam{{.learning_rate = cosine_decay(0.002, steps)}},
                     .validation = validation};
  Scores scores = fit(model, training, options).back();
  if (settings.unfreeze) {  // Small steps, so as not to undo what the network knows.
    model.set_trainable(true);
    options.epochs = 1;
    options.optimizer = Adam{{.learning_rate = 2e-5}};
    scores = fit(model, training, options).back();
  }

  model.save(output / "model");
  std::ofstream names{output / "model/classes.txt"};
  for (const std::string& name : classes) names << name << '\n';
  if (!names.flush()) throw std::runtime_error{"cannot write classes.txt"};
  const double percent = 100 * scores.at("val_accuracy");
  fmt::print("Accuracy on {} held-out images: {:.2f}%\n", validation.size, percent);
  fmt::print("GPU memory: a peak of {:.1f} MB\n", static_cast<double>(gpu.statistics().peak_bytes) / (1 << 20));
  fmt::print("Wrote the model and classes.txt in {}\n", (output / "model").string());
  if (percent < settings.min_accuracy)
    throw std::runtime_error{fmt::format("the accuracy is below {}%", settings.min_accuracy)};
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  const std::vector<samples::Flag> flags = {
      {"--model", &settings.model, "A model that takes images"},
      {"--node", &settings.node, "Where to cut it; `fragflow inspect --nodes` lists the places"},
      {"--low", &settings.low, "The value that the model takes for black, unless its file says"},
      {"--high", &settings.high, "The value that the model takes for white"},
      {"--side", &settings.side, "The height and width of the images, if the model takes any"},
      {"--images", &settings.images, "A folder with a subfolder of images for each class; by default Fashion-MNIST"},
      {"--garments", &settings.garments, "How many images of Fashion-MNIST to use"},
      {"--epochs", &settings.epochs, "Passes over the images"},
      {"--batch-size", &settings.batch_size, "Images in a step, if the model takes more than one"},
      {"--unfreeze", &settings.unfreeze, "Then train the whole network for one more pass"},
      {"--min-accuracy", &settings.min_accuracy, "Fail below this percentage"},
  };
  return samples::run_sample(argc, argv, "Trains a new head on a published network.", flags,
                             [&](const samples::Setup& setup) {
                               if (settings.model.empty())
                                 throw std::runtime_error{"give --model, or let `samples/run finetune` fetch one"};
                               fine_tune(Backend{setup.backend}, settings, setup.output);
                             });
}
