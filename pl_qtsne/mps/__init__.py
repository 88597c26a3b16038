"""Matrix product states of qubits: conversion, canonical form and contractions. No device."""
