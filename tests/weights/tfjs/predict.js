// Loads a model as a web page would, and predicts on each batch. It runs in Node and in a browser.
async function predict(tf, { url, batches }) {
  const model = await tf.loadLayersModel(url);
  const results = [];
  for (const batch of batches) {
    const inputs = batch.map(({ values, dtype }) => tf.tensor(values, undefined, dtype));
    results.push(await Promise.all([model.predict(inputs)].flat().map((output) => output.array())));
  }
  return results;
}

// In Node, each line of input is a request, and gets one line of output.
if (typeof require !== "undefined") {
  console.log = console.warn = () => {};
  const tf = require("@tensorflow/tfjs");
  (async () => {
    for await (const line of require("readline").createInterface({ input: process.stdin })) {
      const answer = await predict(tf, JSON.parse(line)).catch((error) => error.stack);
      process.stdout.write(JSON.stringify(answer) + "\n");
      tf.disposeVariables();
    }
  })();
}
