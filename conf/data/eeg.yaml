name: eeg
