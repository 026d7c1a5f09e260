//! Turns a tool call or shell text into a verdict, classes and targets.
