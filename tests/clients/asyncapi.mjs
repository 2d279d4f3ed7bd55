// Has the official parser read an AsyncAPI document, and fails at any error or warning.
import { Parser, fromFile } from "@asyncapi/parser";

const { document, diagnostics } = await fromFile(new Parser(), process.argv[2] ?? "").parse();
const faults = diagnostics.filter((diagnostic) => diagnostic.severity <= 1);
faults.forEach((fault) => console.error(`${fault.path.join(".")}: ${fault.message}`));
if (!document || faults.length > 0) process.exit(1);
console.log(`AsyncAPI ${document.version()}: ${document.channels().length} channels, ${document.allMessages().length} messages`);
